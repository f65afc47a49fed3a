"""Writes a reproducer as one standalone C++ file, generated from its case."""

import argparse
import sys
from pathlib import Path

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.select import editions_named, select_one
from hip_regress._cli.shared import add_options
from hip_regress._export import export_source
from hip_regress._files import CPP_COMMENT, sealed, write_file
from hip_regress._runtimes.find import stated_release
from hip_regress._session.options import Options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "id", metavar="ID", help="a reproducer, the workload that it replays, or a report that it cites"
    )
    parser.add_argument("-o", "--output", metavar="FILE", default="-", help="default: standard output")
    parser.add_argument("--variant", metavar="NAME", help="default: the first that is not a control")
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
    source = sealed(export_source(entry, variant, stated_release(options.rocm_version)), CPP_COMMENT)
    if arguments.output == "-":
        sys.stdout.buffer.write(source.encode())
    else:
        write_file(Path(arguments.output), source)
    return 0
