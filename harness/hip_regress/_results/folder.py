"""A results folder: results.json, and evidence under each ID."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from hip_regress._errors import HarnessError, UsageError
from hip_regress._results.model import FORMAT, Run

RESULTS = "results.json"


def check_unused(folder: Path) -> None:
    """Makes `folder`, unless it cannot be written or holds an earlier run."""
    try:
        if (folder / RESULTS).exists():
            raise UsageError(f"--out {folder} already holds a run; choose a new folder")
        folder.mkdir(parents=True, exist_ok=True)
        trial = folder / f".{RESULTS}.{os.getpid()}"
        trial.touch()
        trial.unlink()
    except OSError as error:
        raise UsageError(
            f"cannot write to --out {folder}: {error.strerror}; choose another folder"
        ) from error


def write_run(folder: Path, run: Run) -> None:
    write_files(folder, {RESULTS: json.dumps(run.to_json(), indent=1) + "\n"})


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
            raise HarnessError(f"cannot write {path}: {error.strerror}; free some space there") from error


def read_run(folder: Path) -> Run:
    path = folder / RESULTS
    try:
        data = json.loads(path.read_text(encoding="utf-8-sig"))
        if data["format"] > FORMAT:
            raise UsageError(f"{path} has format {data['format']}, newer than {FORMAT}; upgrade hip-regress")
        return Run.from_json(data)
    except OSError as error:
        raise UsageError(
            f"cannot read {path}: {error.strerror}; name a folder made by `run --out`"
        ) from error
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is not a hip-regress results file ({error!r})") from error
