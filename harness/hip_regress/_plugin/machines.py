"""xdist's nodes. A remote one shares no file with us: it has our cases, and is sent the rest."""

import contextlib
import os
import stat
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import execnet
import pytest

from hip_regress._errors import HarnessError, UsageError
from hip_regress._package import CASES
from hip_regress._plugin import KEY
from hip_regress._processes.workspace import Workspace
from hip_regress._session.job import Job
from hip_regress._units import MiB, format_bytes

# The user's pytest configuration is for their tests. No word is a path by itself, which xdist would refuse.
OWN_SETTINGS = (
    f"--config-file={os.devnull}",
    "--noconftest",
    "--import-mode=importlib",
    "-pno:cacheprovider",
)
_MOST_SENT = 32 * MiB
_Files = dict[str, tuple[int, bytes]]


class Machines:
    """A plugin of the controlling process."""

    def __init__(self, config: pytest.Config, job: Job) -> None:
        self._config = config
        self._job = job
        self._names: dict[int, str] = {}
        self._travel: dict[str, Any] | None = None
        self._specs: list[Any] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self) -> Generator[None]:
        """xdist connects here."""
        try:
            yield
        except (OSError, EOFError, execnet.HostNotFound, execnet.RemoteError) as error:
            waiting = [spec.id for spec in self._specs if id(spec) not in self._names]
            if self._travel is None or not waiting:
                raise
            cause = (str(error).strip().splitlines() or ["the connection closed"])[-1]
            pytest.exit(
                f"cannot start a worker on {waiting[0]}: {cause}; check that machine, and its --tx",
                HarnessError.exit_status,
            )

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: list[Any]) -> None:
        if all(spec.popen and not spec.chdir for spec in specs):
            return
        self._specs = specs
        folders = self._job.folders()
        paths = [Path(argument).resolve() for argument in config.args]
        if not all(path.exists() and any(map(path.is_relative_to, folders)) for path in paths):
            return  # other tests, which are for xdist to send
        catalogue = self._job.catalogue
        try:
            ids = [
                entry.id
                for entry in catalogue
                if any(file.is_relative_to(path) for file in catalogue.files_of(entry.id) for path in paths)
            ]
            self._travel = {"ids": ids, "folders": [_pack(folder) for folder in folders[1:]]}
        except (UsageError, OSError) as error:
            raise pytest.UsageError(str(error)) from None
        arguments = (*_without_paths(config), *OWN_SETTINGS)
        config.invocation_params = replace(config.invocation_params, args=arguments)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        """xdist would wait 10 s for its nodes to finish their cases. Their janitors clear up after them."""
        distributor = self._config.pluginmanager.get_plugin("dsession")
        if excinfo.type is KeyboardInterrupt and distributor and distributor.nodemanager:
            for gateway in distributor.nodemanager.group:
                if process := getattr(gateway._io, "popen", None):  # a socket node is not ours to end
                    process.kill()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        option = self._config.option
        # A node that replaces a dead one has its specification, and a new ID.
        name = "" if option.numprocesses else self._names.setdefault(id(node.gateway.spec), node.gateway.id)
        job = self._job.to_node(name, runs_everything=option.dist == "each")
        node.workerinput[KEY] = job | {"controller": os.getpid(), "travel": self._travel}


def machine_of(report: pytest.TestReport) -> str:
    return str(report.node.workerinput.get(KEY, {}).get("machine", ""))


def receive_job(config: pytest.Config, data: dict[str, Any], cleanup: contextlib.ExitStack) -> Job:
    """This runs in a node of pytest-xdist."""
    if (travel := data["travel"]) is None:
        return Job.from_controller(data, None)
    workspace = cleanup.enter_context(Workspace())
    folders = [_unpack(files, workspace.new_scratch()) for files in travel["folders"]]
    job = Job.from_controller(data, folders)
    job.options = replace(job.options, id=job.options.id or tuple(travel["ids"]))
    config.args = [str(folder) for folder in (CASES, *folders)]
    return job


def _without_paths(config: pytest.Config) -> list[str]:
    kept: list[str] = []
    for word in map(str, config.invocation_params.args):
        follows_option = bool(kept) and kept[-1].startswith("-") and "=" not in kept[-1]
        is_value = follows_option and kept[-1].startswith("--hip-cases")
        if word in config.args and not is_value:
            continue
        if follows_option and os.path.exists(word.partition("::")[0]):
            kept[-1] += f"={word}" if kept[-1].startswith("--") else word
        else:
            kept.append(word)
    # Outside the root, node IDs are relative to the folders of cases, and so alike on every machine.
    return [*kept, "--rootdir=/proc"]


def _pack(folder: Path) -> _Files:
    files: _Files = {}
    total = 0
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
            status = path.stat()
            if (total := total + status.st_size) > _MOST_SENT:
                raise UsageError(
                    f"--cases {folder} holds over {format_bytes(_MOST_SENT)}, too much to send to other "
                    "machines; keep only the cases and what they need there"
                )
            files[str(name)] = stat.S_IMODE(status.st_mode), path.read_bytes()
    return files


def _unpack(files: _Files, folder: Path) -> Path:
    for name, (mode, content) in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(mode & stat.S_IRWXU | stat.S_IRUSR)
    return folder
