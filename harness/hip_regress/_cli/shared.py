"""Options that several commands take."""

import argparse
from collections.abc import Iterable

from hip_regress._session.options import declarations


def add_options(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    """Read them back with `Options.read(arguments)`."""
    for flag, settings in declarations(names=names):
        parser.add_argument(flag, **settings)
