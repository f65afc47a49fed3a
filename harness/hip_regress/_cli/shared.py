"""Options that several commands take."""

import argparse
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hip_regress._cli.answer import JSON_FLAG
from hip_regress._session.options import STACK_OPTIONS, Options, declarations

_OF_A_RELEASE = ("ipc_mode", "model", "driver")
_STACK = "options that choose the stack"
_BY_VARIABLE = "HIP_REGRESS_MODEL gives --model its default, and so on."


def add_options(parser: argparse.ArgumentParser, names: Iterable[str], **helps: str) -> None:
    """Read them back with `Options.read(arguments)`. `helps` has the command's own words for some of them."""
    for flag, settings in declarations(names=names):
        name = flag.removeprefix("--").replace("-", "_")
        place = stack_options(parser) if name in STACK_OPTIONS and name not in helps else parser
        settings["help"] = helps.get(name, settings["help"])
        place.add_argument(flag, **settings)


def stack_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Their part of the help."""
    made = (group for group in parser._action_groups if group.title == _STACK)
    return next(made, None) or parser.add_argument_group(_STACK, _BY_VARIABLE)


def add_json(parser: argparse.ArgumentParser, what: str) -> None:
    """The command gives the document to `arguments.answer`."""
    parser.add_argument(JSON_FLAG, action="store_true", help=f"print only {what}")


def add_unused_cases(parser: argparse.ArgumentParser) -> None:
    add_options(parser, ["cases"], cases="ignored here, so that a script can give it to every command")


def add_runtimes(parser: argparse.ArgumentParser, help: str) -> None:
    """For commands that compare several. `compared` gives each its options."""
    stack_options(parser).add_argument(
        "--runtime",
        dest="runtimes",
        nargs="+",
        action="extend",
        default=[],
        metavar="VERSION|PATH",
        help=help,
    )


def add_gpu_count(parser: argparse.ArgumentParser) -> None:
    from hip_regress._devices.virtual.config import MAX_GPUS  # most commands start sooner without it

    parser.add_argument(
        "--gpus",
        type=int,
        choices=range(1, MAX_GPUS + 1),
        metavar="N",
        help=f"how many virtual GPUs, up to {MAX_GPUS} (default: 1)",
    )


def add_release_options(parser: argparse.ArgumentParser) -> None:
    """For commands that take a release in the place of a results folder. `release_stack` reads them."""
    add_options(
        parser,
        _OF_A_RELEASE,
        ipc_mode="compare releases in this IPC mode (default: each one's own)",
        model="compare releases on this GPU (default: a run's, or mi210)",
        driver="compare releases on this driver (default: a run's, or amdgpu-dkms)",
    )


def release_stack(arguments: argparse.Namespace) -> dict[str, str | None]:
    return {name: getattr(arguments, name) for name in _OF_A_RELEASE}


def compared(specs: Sequence[str], options: Options) -> list[Options]:
    """The options for each of several runtimes, since --rocm-version is not meant for them all."""
    from hip_regress._runtimes import versions_of  # most commands start sooner without it

    versions = versions_of(specs, options.on_this_machine().rocm_version)
    os.environ.pop("HIP_REGRESS_ROCM_VERSION", None)  # or every run would take it again
    return [replace(options, runtime=spec, rocm_version=version) for spec, version in versions.items()]
