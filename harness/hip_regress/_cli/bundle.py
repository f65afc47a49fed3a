"""Packs a failure into one archive, to send upstream.

It holds the draft of an issue, the reproducer as C++, the evidence, and a rerun.sh for `git bisect run`.
User names, host names and local paths are left out.
"""

import argparse
import sys
from pathlib import Path

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.select import normal_id, select_one
from hip_regress._cli.shared import add_options
from hip_regress._diagnose.bundle import bundle_of_diagnosis
from hip_regress._diagnose.diagnosis import DIAGNOSIS
from hip_regress._errors import UsageError
from hip_regress._reports.archive import write_archive
from hip_regress._reports.bundle import ISSUE, Bundle, failures_of, make_bundle
from hip_regress._reports.screen import say
from hip_regress._results.folder import read_run, runs_in
from hip_regress._results.model import Run
from hip_regress._session.options import Options
from hip_regress._verdicts.verdict import Outcome
from hip_regress._words import DeviceKind

EXAMPLES = {
    "Pack a failure of last night's run": "hip-regress bundle tonight VMM-001",
    "Pack what `diagnose --out seen` found": "hip-regress bundle seen",
    "Choose the name, or a zip file": "hip-regress bundle tonight VMM-001 -o report.zip",
}
_MOST_NAMED = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the --out of `run` or `diagnose`")
    parser.add_argument("case", nargs="?", metavar="ID", help="a diagnosis needs none")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="a .tar.gz or .zip (default: DIR/ID.tar.gz)"
    )
    add_options(parser, ["cases"])


def execute(arguments: argparse.Namespace) -> int:
    folder: Path = arguments.folder
    if (folder / DIAGNOSIS).exists():
        return _pack_diagnosis(folder, arguments)
    if (runs := runs_in(folder)) not in ([], [folder]):
        raise UsageError(f"{folder} holds several runs; choose one: {', '.join(map(str, runs))}")
    run = read_run(folder)
    if arguments.case is None:
        raise UsageError(_which_to_pack(run, folder))
    id, catalogue = _find(run, arguments.case, Options.read(arguments).cases)
    if id not in run.cases:
        raise UsageError(f"{folder} has no result for {id}; run it with --out")
    case = run.cases[id]
    environment = case.environment or run.environment
    if environment.get("device") == DeviceKind.CUDA:
        raise UsageError(f"{folder} is a run on CUDA; a bundle is a report to ROCm, so run the case there")
    path = _archive(arguments, id)
    bundle = make_bundle(folder, run, id, catalogue)
    lines = _write(path, id, bundle)
    if alike := case.decisive.resembles:
        lines.append(f"It may be a duplicate: {case.decisive.note}. See `hip-regress show {alike[0]}` first.")
    if bundle.refusal:
        lines.append(f"It has no C++ file: {bundle.refusal}")
    if case.outcome is Outcome.KNOWN_BUG:
        lines.append(f"This is a known bug ({case.decisive.note}): see `hip-regress show {id}` first.")
    say("\n".join(lines))
    return 0


def _which_to_pack(run: Run, folder: Path) -> str:
    failed = sorted(filter(failures_of, run.worst_first), key=lambda case: not run.is_unexpected(case))
    if not failed:
        return f"{folder} has no failure to report; choose a run in which a case failed"
    names = [f"{case.id} ({case.outcome})" for case in failed]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = [f"and {len(names) - _MOST_NAMED} more"]
    return f"name the ID to pack; these failed in {folder}: {', '.join(names)}"


def _pack_diagnosis(folder: Path, arguments: argparse.Namespace) -> int:
    id = arguments.case and normal_id(arguments.case)
    path = _archive(arguments, id or "diagnosis")
    say("\n".join(_write(path, id or "diagnosis", bundle_of_diagnosis(folder, id))))
    return 0


def _archive(arguments: argparse.Namespace, top: str) -> Path:
    path: Path = arguments.output or arguments.folder / f"{top}.tar.gz"
    if not path.name.lower().endswith((".tar.gz", ".tgz", ".zip")):
        raise UsageError(f"-o {path}: end the name with .tar.gz or .zip")
    return path


def _write(path: Path, top: str, bundle: Bundle) -> list[str]:
    write_archive(path, top, bundle.files)
    lines = [f"wrote {path}", f"Read it before you send it. {top}/{ISSUE} in it is the text of the report."]
    if bundle.device == DeviceKind.VIRTUAL:
        lines.append("The evidence is from the virtual GPU, and says so. Confirm it on hardware if you can.")
    return [*lines, *bundle.notes]


def _find(run: Run, text: str, folders: tuple[Path, ...]) -> tuple[str, Catalogue]:
    """The ID that is meant, and the catalogue: ours alone, if the folders have gone or are not needed."""
    catalogue = Catalogue(folders)
    if (id := normal_id(text)) not in run.cases:
        return select_one(catalogue.with_real(), text).id, catalogue
    try:
        catalogue.get(id)
    except UsageError as error:
        if all(folder.is_dir() for folder in folders) and not Catalogue().get(id):
            raise UsageError(f"{error}; mend that, or leave --cases out to pack no C++ file") from error
        say(f"hip-regress: {error}", sys.stderr)
        return id, Catalogue()
    return id, catalogue
