"""A results folder: results.json, and evidence under each ID."""

import contextlib
import json
import os
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

from filelock import FileLock, Timeout

from hip_regress._errors import HarnessError, UsageError
from hip_regress._results.model import FORMAT, Run
from hip_regress._results.stored import TooLargeError, format_of, read_json, run_from

RESULTS = "results.json"


@contextlib.contextmanager
def hold(folder: Path) -> Iterator[None]:
    """Makes `folder`, and keeps other runs out of it. The lock goes with the process, however that ends."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UsageError(f"another run is writing to --out {folder}; wait, or choose a new folder") from None
    except OSError as error:
        raise UsageError(
            f"cannot write to --out {folder}: {error.strerror}; choose another folder"
        ) from error
    try:
        yield
    finally:
        lock.release()


def runs_in(folder: Path) -> list[Path]:
    """The folder itself, if it holds a run, or else the runs directly inside it."""
    if os.path.lexists(folder / RESULTS):
        return [folder]
    return sorted(path.parent for path in folder.glob(f"*/{RESULTS}"))


def check_unused(folder: Path) -> None:
    """For commands that put several runs under `folder`."""
    with hold(folder):
        if runs_in(folder):
            raise UsageError(f"--out {folder} already holds a run; choose a new folder")


def write_run(folder: Path, run: Run, case_texts: dict[str, str] | None = None) -> None:
    """A run is written again for each result. `case_texts` keeps, by ID, what need not be encoded again."""
    texts = {} if case_texts is None else case_texts
    for id in run.cases.keys() - texts.keys():
        texts[id] = textwrap.indent(json.dumps(run.cases[id].to_json(), indent=1), "  ")
    heading = json.dumps(run.heading(), indent=1).removesuffix("\n}")
    cases = ",\n".join(texts[case.id] for case in run.results)
    write_files(folder, {RESULTS: f'{heading},\n "results": [\n{cases}\n ]\n}}\n'})


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    """Each file appears whole or not at all, even across a power cut."""
    for name, text in files.items():
        path = folder / name
        partial = path.with_name(f".{path.name}.partial")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("w", encoding="utf-8", errors="backslashreplace") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        except OSError as error:
            with contextlib.suppress(OSError):
                partial.unlink()
            raise HarnessError(
                f"cannot write {path}: {error.strerror}; check that folder's free space and permissions"
            ) from error
        _sync_names(path.parent)


def _sync_names(folder: Path) -> None:
    with contextlib.suppress(OSError):  # some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read_run(folder: Path) -> Run:
    path = folder / RESULTS
    try:
        data = read_json(path)
        if (format := format_of(data)) > FORMAT:
            raise UsageError(f"{path} has format {format}, newer than {FORMAT}; upgrade hip-regress")
        return run_from(data)
    except OSError as error:
        raise UsageError(
            f"cannot read {path}: {error.strerror}; name a folder made by `run --out`"
        ) from error
    except TooLargeError as error:
        raise UsageError(
            f"cannot read {path}: {error}; check the path, or split the run into smaller ones"
        ) from error
    except ValueError as error:
        raise UsageError(
            f"{path} is damaged, or not hip-regress's: {error}; restore it, or run again into a new folder"
        ) from error
