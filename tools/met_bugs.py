"""Finds the IDs that each of our workloads depends on: those whose triggers its replay's calls meet."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from hip_regress._calls.call import Call
from hip_regress._calls.program import Program
from hip_regress._calls.trigger import When
from hip_regress._catalogue.bug import Bug, bugs_of
from hip_regress._catalogue.catalogue import Catalogue, id_order
from hip_regress._catalogue.editions import MET_BUGS, Span
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.steps import program_of
from hip_regress._catalogue.variants import Variant
from hip_regress._matching.history import History
from hip_regress._matching.ranking import triggers_of
from hip_regress._program.rehearsal import rehearse
from hip_regress._release import Release
from hip_regress._state.moment import Visibility
from hip_regress._units import GiB

_OLDEST = Release(6, 0)


def met_bugs_file(catalogue: Catalogue) -> dict[Path, str]:
    workloads = []
    for replay in catalogue:
        if replay.workload and not replay.workload.depends_on:
            lines = (
                f"  {json.dumps(variant.name)}: {json.dumps(_dependencies(catalogue, replay, variant))}"
                for variant in replay.variants
            )
            workloads.append(f' "{replay.workload.name}": {{\n' + ",\n".join(lines) + "\n }")
    return {MET_BUGS: "{\n" + ",\n".join(workloads) + "\n}\n"}


def bugs_met_by(catalogue: Catalogue, calls: Sequence[Call], gpus: int) -> list[tuple[str, Bug]]:
    """Each with its ID. A condition that no call can show, such as a race with the GPU, counts as met."""
    exits = [Call("exit", process) for process in dict.fromkeys(call.process for call in calls) if process]
    history = History.of([*calls, *exits], triggers_of(catalogue), Visibility(True, True, 64 * GiB, gpus))

    def is_met(trigger: When) -> bool:
        near = history.nearest.get(trigger)
        return bool(near and all(answer or words == trigger.unseen for words, answer in near.answers.items()))

    return [(entry.id, bug) for entry in catalogue for bug in entry.known if any(map(is_met, bug.triggers))]


def _dependencies(catalogue: Catalogue, replay: Entry, variant: Variant) -> dict[str, list[Span]]:
    """By ID, the ranges of its bugs that count."""
    assert replay.workload is not None
    found: dict[str, dict[Span, None]] = {}
    for program, releases in _programs(catalogue, replay, variant):
        for id, bug in bugs_met_by(catalogue, rehearse(program), replay.gpus):
            if id not in replay.workload.unaffected_by and any(map(bug._spans, releases)):
                found.setdefault(id, {})[_span(bug)] = None
    # What the replay has been seen to meet needs no trigger to show it.
    for bug in bugs_of(replay.known, variant):
        for id in bug.due_to:
            found.setdefault(id, {})[_span(bug)] = None
    found |= {id: {} for id in replay.blocked_by if id not in found}
    return {id: list(found[id]) for id in sorted(found, key=id_order)}


def _programs(
    catalogue: Catalogue, replay: Entry, variant: Variant
) -> Iterator[tuple[Program, list[Release]]]:
    """Each program that the variant is on some ROCm, with releases on which it is that one."""
    bounds = (bound for entry in catalogue for bug in entry.known for bound in (bug.since, bug.fixed_in))
    releases = sorted({_OLDEST, *(bound for bound in bounds if bound and bound > _OLDEST)})
    return (found for found in _split(replay, variant, releases) if _can_run(found[0]))


def _split(
    replay: Entry, variant: Variant, releases: list[Release]
) -> Iterator[tuple[Program, list[Release]]]:
    """Recording is slow, and software does not go back to the calls that it made on an older ROCm."""
    first, last = (program_of(replay, variant, release) for release in (releases[0], releases[-1]))
    if first == last:
        yield first, releases
    else:
        middle = len(releases) // 2
        yield from _split(replay, variant, releases[:middle])
        yield from _split(replay, variant, releases[middle:])


def _can_run(program: Program) -> bool:
    return not any(step.operation == "require" and step.arguments[0] in (False, 0) for step in program)


def _span(bug: Bug) -> Span:
    return str(bug.since) if bug.since else None, str(bug.fixed_in) if bug.fixed_in else None
