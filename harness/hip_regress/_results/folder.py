"""A results folder: results.json, and evidence under each ID."""

import contextlib
import fcntl
import json
import os
import textwrap
from collections.abc import Iterator
from pathlib import Path

from hip_regress._errors import UsageError
from hip_regress._files import write_files
from hip_regress._results.model import FORMAT, Run
from hip_regress._results.stored import TooLargeError, format_of, read_json, run_from

RESULTS = "results.json"


@contextlib.contextmanager
def hold(folder: Path) -> Iterator[None]:
    """Makes `folder`, and keeps other runs out of it. The lock goes with the process, however that ends."""
    with contextlib.ExitStack() as cleanup:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # A file of that name may be the user's, so it is neither emptied nor removed.
            lock = os.open(folder / ".lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            cleanup.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(
                f"another run is writing to --out {folder}; wait, or choose a new folder"
            ) from None
        except OSError as error:
            raise UsageError(
                f"cannot write to --out {folder}: {error.strerror}; choose another folder"
            ) from error
        cleanup.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # A forked child may have the descriptor too.
        yield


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
    write_files(folder, {RESULTS: f'{heading},\n "results": [\n{cases}\n ]\n}}\n'}, replace=True)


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
