import argparse
import signal
import sys
from pathlib import Path

from hip_regress._catalogue import records
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.run import add_parallelism
from hip_regress._comparison.recording import disagreements, file_name, runs_under
from hip_regress._errors import HipRegressError, UsageError, describe_fault
from hip_regress._session.options import positive_count
from hip_regress._words import IPC_MODES
from tools.commands_page import commands_file
from tools.docs import ROOT, generated_files
from tools.measure import STACKS, SourceBuild, measure, new_records, renewed_records, unmeasured, vanished
from tools.met_bugs import met_bugs_file
from tools.reference import reference_files
from tools.typed_api import typed_files


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m tools")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("generate", help="rewrite the typed API, and the generated docs")
    runs = commands.add_parser("measure", help="run the recorded stacks into DIR, or go on with that")
    runs.add_argument("folder", type=Path, metavar="DIR")
    runs.add_argument("ids", nargs="*", metavar="ID|GROUP|WORKLOAD", help="only these (default: everything)")
    runs.add_argument(
        "--stack",
        nargs="+",
        action="extend",
        default=[],
        choices=STACKS,
        metavar="NAME",
        help=f"only these of {', '.join(STACKS)}",
    )
    runs.add_argument("--rounds", type=positive_count, default=3, metavar="N", help="of each (default: 3)")
    runs.add_argument("--ipc-mode", choices=IPC_MODES, help="of each --build (default: its own)")
    runs.add_argument("--model", help="the virtual GPU of each --build")
    add_parallelism(runs)
    record = commands.add_parser("record", help="rewrite the records of these runs' stacks, and the docs")
    record.add_argument("sources", nargs="+", type=Path, metavar="DIR|FILE")
    record.add_argument("--renew", action="store_true", help="replace only these runs' IDs in the records")
    for command in (runs, record):
        command.add_argument(
            "--build",
            nargs=4,
            action="append",
            default=[],
            metavar=("FOLDER", "VERSION", "COMMIT", "|".join(records.SOURCE_KINDS)),
            help="our own build of AMD's source, at that commit of rocm-systems (repeatable)",
        )
    check = commands.add_parser("check", help="compare runs with the records of their stacks")
    check.add_argument("sources", nargs="+", type=Path, metavar="DIR")
    return parser


def main() -> int:
    arguments, catalogue = _parser().parse_args(), Catalogue()
    builds = [SourceBuild.parse(*words) for words in getattr(arguments, "build", ())]
    if arguments.command == "measure":
        if (arguments.ipc_mode or arguments.model) and not builds:
            raise UsageError("--ipc-mode and --model are for --build; name a pinned stack with --stack")
        built = dict(build.stack(arguments.ipc_mode, arguments.model) for build in builds)
        return measure(
            arguments.folder, arguments.stack, arguments.rounds, arguments.processes, arguments.ids, built
        )
    if arguments.command == "check":
        runs = runs_under(arguments.sources).items()
        lines = [f"{folder}: {line}" for folder, run in runs for line in disagreements(catalogue, run)]
        print("\n".join(lines) or "the records agree")
        return bool(lines)
    if not (ROOT / "docs").is_dir():
        raise UsageError(
            "this rewrites files of the repository; run it from an editable install of a checkout"
        )
    if arguments.command == "record":
        sources = arguments.sources
        made = (
            renewed_records(catalogue, sources)
            if arguments.renew
            else new_records(catalogue, sources, builds)
        )
        for record in made:
            _write(records.FOLDER / file_name(record.stack), record.text())
        records.read_folder.cache_clear()
        for line in (*vanished(catalogue), *unmeasured(catalogue)):
            print(line)
    for path, text in met_bugs_file(catalogue).items():  # The pages are made from it.
        _write(path, text)
    for path, text in (
        typed_files() | reference_files() | commands_file() | generated_files(catalogue)
    ).items():
        _write(path, text)
    return 0


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    print(f"wrote {path.relative_to(ROOT)}")


try:
    sys.exit(main())
except (HipRegressError, OSError) as error:
    print(f"hip-regress: {describe_fault(error)}", file=sys.stderr)
    sys.exit(getattr(error, "exit_status", HipRegressError.exit_status))
except KeyboardInterrupt:
    sys.exit(128 + signal.SIGINT)
