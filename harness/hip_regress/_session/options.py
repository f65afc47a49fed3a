"""The options of a run, declared once: `--device` on our command line is `--hip-device` on pytest's.

Every pytest run imports this module, so it imports none of the rest, and a test keeps its choices in step.
"""

import argparse
import math
import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hip_regress._errors import UsageError

if TYPE_CHECKING:
    from hip_regress._session.stack import StackOptions

PYTEST_PREFIX = "hip-"


def positive_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _scale(text: str) -> float:
    try:
        scale = float(text)
    except ValueError:
        scale = math.nan
    if not 0 < scale <= 1000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0 and up to 1000, such as 2.5")
    return scale


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text)).absolute()


def _one_of(choices: Sequence[str], text: str) -> str:
    if text not in choices:
        from hip_regress._spelling import not_among

        raise argparse.ArgumentTypeError(not_among(text, choices))
    return text


def _option(default: Any, help: str, **settings: Any) -> Any:
    if default is False:
        settings["action"] = "store_true"
    elif default == ():
        settings["action"] = "append"
    if choices := settings.get("choices"):
        settings["type"] = partial(_one_of, choices)
    return field(default=default, metadata={"help": help, **settings})


@dataclass(frozen=True)
class Options:
    id: tuple[str, ...] = _option((), "run only this ID, group, workload or report URL", metavar="ID")
    device: str = _option(
        "auto",
        "auto, the default, takes an AMD GPU if there is one, else the virtual one",
        choices=("auto", "amd", "virtual", "cuda"),
    )
    model: str | None = _option(
        None, "the virtual GPU's model (default: mi210)", choices=("mi210", "mi300x", "mi355x")
    )
    driver: str | None = _option(
        None,
        "the virtual GPU's driver (default: amdgpu-dkms); mainline has no legacy IPC",
        choices=("amdgpu-dkms", "mainline"),
    )
    runtime: str | None = _option(
        None,
        "the ROCm to test: a release, latest, a ROCm tree, a venv, or AMD's wheel or tarball "
        "(default: the machine's with an AMD GPU, else 6.3.3)",
        metavar="VERSION|PATH",
    )
    rocm_version: str | None = _option(
        None,
        "the runtime's ROCm release, if it does not say, such as 6.2.4 or 7.14.0a20260520",
        metavar="VERSION",
    )
    ipc_mode: str | None = _option(
        None,
        "how ROCm shares memory (default: its own); refused if the runtime ignores it",
        choices=("legacy", "dmabuf"),
    )
    gpu: tuple[int, ...] = _option((), "use this real GPU (default: all; repeatable)", type=int, metavar="N")
    probe: str = _option(
        "auto", "what reads a real GPU's memory use", choices=("auto", "sysfs", "rocm-smi", "amd-smi")
    )
    lock_dir: Path | None = _option(
        None, "where jobs that share a GPU keep its lock", type=_path, metavar="DIR"
    )
    timeout_scale: float = _option(
        1.0, "multiply every deadline, for a slow machine", type=_scale, metavar="X"
    )
    cases: tuple[Path, ...] = _option(
        (),
        "add your own reproducers, from its test_*.py and *_test.py files (repeatable)",
        type=_path,
        metavar="DIR",
    )
    out: Path | None = _option(None, "write results.json and evidence here", type=_path, metavar="DIR")
    repeat: int = _option(
        1, "run each case N times, and say how many runs failed", type=positive_count, metavar="N"
    )
    require: tuple[str, ...] = _option(
        (),
        "run this too, and fail unless all of it behaves correctly, whatever bugs are known (repeatable)",
        metavar="ID|GROUP|WORKLOAD",
    )
    exclude: tuple[str, ...] = _option(
        (),
        "leave this out, and say so; it cannot be what you require (repeatable)",
        metavar="ID|GROUP|WORKLOAD",
    )
    baseline: Path | None = _option(
        None, "expect what this file says, not what the catalogue does", type=_path, metavar="FILE"
    )
    resume: bool = _option(
        False,
        "finish the run in --out, with its own options; repeat only pytest's. If the folder has no run, "
        "it starts one only with --runtime, or --device amd or cuda",
    )
    rerun_interrupted: bool = _option(
        False, "with --resume, also run the case that was cut off, which is otherwise an error"
    )
    real: bool = _option(False, "where it can, a workload's verdict comes from the software itself")
    rocm_log: bool = _option(False, "turn ROCm's own logging on; it goes into the evidence")
    fail_on_known: bool = _option(False, "a known bug fails the run")
    strict: bool = _option(False, "a known bug that is gone fails the run")
    allow_harmful: bool = _option(False, "on real GPUs, also run cases that can harm or starve the machine")

    @property
    def stack(self) -> "StackOptions":
        from hip_regress._devices.choice import DeviceOptions
        from hip_regress._session.stack import StackOptions

        own = self.on_this_machine()
        device = DeviceOptions(own.device, own.gpu, own.probe, own.lock_dir, own.model, own.driver)
        return StackOptions(
            device, own.runtime, own.rocm_version, own.ipc_mode, own.timeout_scale, own.rocm_log
        )

    def on_this_machine(self) -> "Options":
        """HIP_REGRESS_RUNTIME gives --runtime its default, and so on, so that each machine has its own."""
        options = self
        for name in (*STACK_OPTIONS, "baseline"):
            variable = f"HIP_REGRESS_{name.upper()}"
            if value := os.environ.get(variable):
                flags = [
                    f"{_flag('', name)}={one}" for one in (value.split(",") if name == "gpu" else [value])
                ]
                options = options.with_defaults(Options.parse(flags, variable))
        return options

    def with_defaults(self, other: "Options") -> "Options":
        unset = (option.name for option in fields(self) if getattr(self, option.name) == option.default)
        return replace(self, **{name: getattr(other, name) for name in unset})

    @classmethod
    def parse(cls, flags: Iterable[str], source: str) -> "Options":
        """The reverse of `arguments()`."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        for flag, settings in declarations():
            parser.add_argument(flag, **settings)
        try:
            return cls.read(parser.parse_known_args(list(flags))[0])
        except argparse.ArgumentError as error:
            raise UsageError(f"{source}: {error}") from None

    @classmethod
    def read(cls, parsed: argparse.Namespace, prefix: str = "") -> "Options":
        """From what argparse made of `declarations(prefix)`."""
        given = {
            option.name: getattr(parsed, prefix.replace("-", "_") + option.name, None)
            for option in fields(cls)
        }
        values = {name: tuple(v) if isinstance(v, list) else v for name, v in given.items() if v is not None}
        return cls(**values)  # type: ignore[arg-type]

    def arguments(self, prefix: str = "", names: Iterable[str] | None = None) -> list[str]:
        """The flags that give these options."""
        flags = []
        for option in _fields(names):
            value = getattr(self, option.name)
            if value is True:
                flags.append(_flag(prefix, option.name))
            elif value != option.default:
                values = value if isinstance(value, tuple) else (value,)
                flags += [f"{_flag(prefix, option.name)}={one}" for one in values]
        return flags

    def command_for(self, id: str, pytest_arguments: Sequence[str] = ()) -> str:
        """The command that runs one ID again in the same way: pytest's, if it needs `pytest_arguments`."""
        own = self.on_this_machine()
        names = (*STACK_OPTIONS, "cases", "baseline", "repeat", "allow_harmful")
        if pytest_arguments:
            flags = replace(own, id=(id,)).arguments(PYTEST_PREFIX, ("id", *names))
            return shlex.join(["pytest", *pytest_arguments, *flags])
        words = (word for flag in own.arguments(names=names) for word in flag.split("=", 1))
        return shlex.join(["hip-regress", "run", id, *words])


STACK_OPTIONS = (
    "device",
    "model",
    "driver",
    "runtime",
    "rocm_version",
    "ipc_mode",
    "gpu",
    "probe",
    "lock_dir",
    "timeout_scale",
)


def declarations(prefix: str = "", names: Iterable[str] | None = None) -> list[tuple[str, dict[str, Any]]]:
    """Each option's flag, and its settings for argparse."""
    return [(_flag(prefix, option.name), {**option.metadata, "default": None}) for option in _fields(names)]


def _fields(names: Iterable[str] | None) -> list[Any]:
    wanted = None if names is None else set(names)
    return [option for option in fields(Options) if wanted is None or option.name in wanted]


def _flag(prefix: str, name: str) -> str:
    return f"--{prefix}{name.replace('_', '-')}"
