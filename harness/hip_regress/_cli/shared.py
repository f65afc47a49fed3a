"""Options that several commands take."""

import argparse
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hip_regress._session.options import Options, declarations


def add_options(parser: argparse.ArgumentParser, names: Iterable[str], **helps: str) -> None:
    """Read them back with `Options.read(arguments)`. `helps` has the command's own words for some of them."""
    for flag, settings in declarations(names=names):
        settings["help"] = helps.get(flag.removeprefix("--").replace("-", "_"), settings["help"])
        parser.add_argument(flag, **settings)


def compared(specs: Sequence[str], options: Options) -> list[Options]:
    """The options for each of several runtimes, since --rocm-version is not meant for them all."""
    from hip_regress._runtimes import versions_of  # most commands start sooner without it

    versions = versions_of(specs, options.on_this_machine().rocm_version)
    os.environ.pop("HIP_REGRESS_ROCM_VERSION", None)  # or every run would take it again
    return [replace(options, runtime=spec, rocm_version=version) for spec, version in versions.items()]
