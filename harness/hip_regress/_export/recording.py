"""Runs a case, with no GPU, against fixtures that write it down."""

import inspect
from collections.abc import Callable
from typing import Any

from hip_regress._calls.checks import staged
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.variants import Variant
from hip_regress._errors import describe_fault
from hip_regress._export.checks import RecordingResources, RecordingStage, RecordingVram
from hip_regress._export.onlooker import Onlooker
from hip_regress._export.refusal import NotExportableError, Refusal
from hip_regress._export.script import Script, Step
from hip_regress._export.workers import RecordingWorkers

_WORKERS = ("producer", "consumer", "worker")
_FIXTURES: dict[str, Callable[[Script], Any]] = {
    "workers": RecordingWorkers,
    "vram": RecordingVram,
    "resources": RecordingResources,
}


def fixtures_of(entry: Entry, variant: Variant) -> list[str]:
    parameters = inspect.signature(entry.function).parameters.values()
    return [
        each.name for each in parameters if each.name not in variant.arguments and each.default is each.empty
    ]


def record(entry: Entry, variant: Variant) -> Script:
    onlooker = Onlooker(inspect.unwrap(entry.function).__code__.co_filename)
    script = Script(onlooker)
    try:
        fixtures = {name: _fixture(script, name) for name in fixtures_of(entry, variant)}
        if getattr(entry.function, "pytestmark", None):
            raise Refusal("it has pytest marks")
        with staged(RecordingStage(script)), onlooker.watching(script.learn_names):
            entry.function(**fixtures, **variant.arguments)
        script.check_closed()
        if script.is_empty or not script.processes:
            raise Refusal("it asks nothing of a worker")
    except (Refusal, Exception) as error:
        reason = error if isinstance(error, Refusal) else f"without a GPU it raises {describe_fault(error)}"
        where = f" ({onlooker.location})" if onlooker.location else ""
        raise NotExportableError(
            f"{entry.id} cannot be exported: {reason}{where}; `hip-regress run {entry.id}` runs it as it is"
        ) from None
    if entry.gpus > 1:
        first = next((each for each in script.processes if each.starts_at_once), None)
        check = f"require_gpus({entry.gpus:d});"
        if first:
            script.root.body.insert(0, Step(first, [check]))
        else:
            starts = (
                node for node in script.root.body if isinstance(node, Step) and "start_hip();" in node.lines
            )
            next(starts).lines.append(check)
    return script


def _fixture(script: Script, name: str) -> Any:
    if name in _WORKERS:
        return RecordingWorkers(script).spawn(name)
    if name not in _FIXTURES:
        raise Refusal(f"it uses the fixture `{name}`")
    return _FIXTURES[name](script)
