"""Writes a reproducer as a short C++ program that needs only ROCm, or as a test for AMD's hip-tests."""

import argparse
import sys
from functools import partial
from pathlib import Path

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.select import editions_named, select_one
from hip_regress._cli.shared import add_options
from hip_regress._export import control_of, export_hip_test, export_source
from hip_regress._files import CPP_COMMENT, sealed, write_file
from hip_regress._runtimes.find import stated_release
from hip_regress._session.options import Options

EXAMPLES = {
    "Write IPC-001 as a plain C++ program": "hip-regress export IPC-001 -o ipc_001.cpp",
    "Write the variant that should pass everywhere": "hip-regress export IPC-011 --control",
    "Write a test for AMD's hip-tests": "hip-regress export VMM-008 --hip-tests -o hipMemRelease_VMM008.cc",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "id", metavar="ID", help="a reproducer, the workload that it replays, or a report that it cites"
    )
    parser.add_argument("-o", "--output", metavar="FILE", default="-", help="default: standard output")
    parser.add_argument("--variant", metavar="NAME", help="default: the first that is not a control")
    parser.add_argument(
        "--control", action="store_true", help="write that variant's control, which should pass everywhere"
    )
    parser.add_argument("--hip-tests", action="store_true", help="write a Catch2 test for AMD's hip-tests")
    add_options(
        parser,
        ["cases", "rocm_version"],
        rocm_version="for a replay whose calls depend on the release (default: the latest)",
    )


def execute(arguments: argparse.Namespace) -> int:
    options = Options.read(arguments)
    entries = Catalogue(options.cases).with_real()
    entry = select_one(entries, arguments.id)
    of_version = (
        variant.name
        for edition in editions_named(entries, arguments.id)
        if edition.version
        for variant in edition.variants
    )
    variant = next(of_version, None) if arguments.variant is None else arguments.variant
    if arguments.control:
        variant = control_of(entry, variant)
    is_stream = arguments.output in ("-", "/dev/stdout")
    file = None if is_stream else arguments.output
    export = export_hip_test if arguments.hip_tests else partial(export_source, file=file)
    source = sealed(export(entry, variant, stated_release(options.rocm_version)), CPP_COMMENT)
    if arguments.output == "-":
        sys.stdout.buffer.write(source.encode())
    else:
        write_file(Path(arguments.output), source)
    return 0
