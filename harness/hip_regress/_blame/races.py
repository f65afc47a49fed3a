"""Turns the steps of a process's threads into a race, for a failure that needs them to overlap."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from hip_regress._calls.program import Function, Process, Program, Result, Step, renumbered

_LONGEST_ROUND = 24
_MOST_BODIES = 3
_THREADS, _ROUNDS = 8, 200


def as_race(
    program: Program, process: str, threads: Mapping[str, int], is_valid: Callable[[Program], bool]
) -> Program | None:
    """Each kind of thread repeats what it was last repeating. `threads` has that of each step's location."""
    steps = [
        inner
        for step in program.steps
        for inner in step.body or [step]
        if inner.process == process and inner.location
    ]
    by_thread: dict[int, list[Step]] = defaultdict(list)
    for step in steps:
        by_thread[threads[step.location]].append(step)
    if len(by_thread) < 2:
        return None
    bodies: dict[tuple[str, ...], list[Step]] = {}
    for own in by_thread.values():
        valid = (round for round in _rounds_in(own) if is_valid(_race(process, steps, threads, [round])))
        if round := next(valid, None):
            bodies.setdefault(tuple(sorted(step.operation for step in round)), round)
    # A thread of which the replay has only a few calls looks like a kind of its own.
    rounds = [
        round for names, round in bodies.items() if not any(set(names) < set(other) for other in bodies)
    ]
    del rounds[:-_MOST_BODIES]
    if len(rounds) == 1:  # Threads that are alike can set off for the failing call together.
        names = [step.operation for step in rounds[0]]
        place = names.index(steps[-1].operation) if steps[-1].operation in names else 0
        rounds[0].insert(place, Step(process, "line_up", location=rounds[0][0].location))
    return _race(process, steps, threads, rounds) if rounds else None


def _rounds_in(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """Its last stretch that comes twice, begun at each of its steps in turn. Else, all that it did."""
    names = [step.operation for step in steps]
    for length in range(1, min(_LONGEST_ROUND, len(steps) // 2) + 1):
        repeats = 3 if len(steps) >= 3 * length else 2
        if names[-repeats * length :] == names[-length:] * repeats:
            yield from (list(steps[-length - shift : len(steps) - shift]) for shift in range(length))
    if len(steps) <= _LONGEST_ROUND:
        yield list(steps)


def _race(
    process: str, steps: Sequence[Step], threads: Mapping[str, int], rounds: Sequence[list[Step]]
) -> Program:
    """What a thread has made for itself stays its own. What another has made is made once, for all."""
    shared: list[Step] = []
    functions = []
    for number, round in enumerate(rounds, 1):
        makers = _makers(steps, round)
        own = [step for step in makers if threads[step.location] == threads[round[0].location]]
        shared += [step for step in makers if step not in own]
        loop = Step(None, "rounds", results=(Result(-number),), body=tuple(round))
        functions.append(Function(renumbered((*own, loop), first=number * 100_000), "thread"))
    before = [step for step in steps if step in shared or step in _makers(steps, shared)]
    settings = (("threads", _THREADS // len(rounds)), ("rounds", _ROUNDS))
    race = Step(process, "race", tuple(functions), settings)
    return Program((Step(process, "spawn"), *before, Step(None, "under_test", body=(race,))))


def _makers(steps: Sequence[Step], users: Sequence[Step]) -> list[Step]:
    needed: set[Result | Process] = {need for step in users for need in step.needs}
    needed -= {thing for step in users for thing in step.makes}
    found = []
    for step in reversed(steps):
        if needed.intersection(step.results):
            found.append(step)
            needed |= step.needs
    return found[::-1]
