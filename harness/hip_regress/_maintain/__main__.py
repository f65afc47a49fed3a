import argparse
import sys
from pathlib import Path

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.cuda_record import RECORD
from hip_regress._errors import HipRegressError, UsageError, describe_fault
from hip_regress._maintain.cuda import record_text
from hip_regress._maintain.docs import ROOT, disagreements, generated_files
from hip_regress._results.folder import read_run, runs_in


def main() -> int:
    parser = argparse.ArgumentParser("python -m hip_regress._maintain")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("docs", help="rewrite docs/catalogue.md and the README's matrix")
    cuda = commands.add_parser("cuda-record", help="rewrite the CUDA record, and then the docs")
    cuda.add_argument("folder", type=Path, metavar="DIR", help="made by `run --device cuda --out DIR`")
    check = commands.add_parser("check-docs", help="compare the catalogue table with runs on the virtual GPU")
    check.add_argument("folder", type=Path, metavar="DIR", help="made by `matrix` or `run`")
    arguments = parser.parse_args()
    catalogue = Catalogue()
    if arguments.command == "check-docs":
        folders = runs_in(arguments.folder) or [arguments.folder]
        lines = [line for folder in folders for line in disagreements(catalogue, read_run(folder))]
        print("\n".join(lines) or "the table agrees")
        return bool(lines)
    if not (ROOT / "docs").is_dir():
        raise UsageError(
            "this rewrites files of the repository; run it from an editable install of a checkout"
        )
    if arguments.command == "cuda-record":
        _write(RECORD, record_text(catalogue, read_run(arguments.folder)))
    for path, text in generated_files(catalogue).items():
        _write(path, text)
    return 0


def _write(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8")
    print(f"wrote {path.relative_to(ROOT)}")


try:
    sys.exit(main())
except (HipRegressError, OSError) as error:
    print(f"hip-regress: {describe_fault(error)}", file=sys.stderr)
    sys.exit(getattr(error, "exit_status", HipRegressError.exit_status))
