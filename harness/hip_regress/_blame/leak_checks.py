"""Puts a case's check for a leak around steps that, by the account of their calls, leave nothing behind."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple

from hip_regress._calls.effects import Sort, Verb
from hip_regress._calls.functions import function_named
from hip_regress._calls.program import Expression, Process, Program, Result, Step, walk
from hip_regress._calls.symptoms import Leak
from hip_regress._diagnose.holdings import Holdings
from hip_regress._program.rehearsal import rehearse_each
from hip_regress._program.shrinking import without
from hip_regress._program.vocabulary import ENDINGS, described, parameters_of
from hip_regress._state.state import State
from hip_regress._state.verbs import apply
from hip_regress._units import GiB, MiB

_LEAST, _ENOUGH = 32 * MiB, 64 * MiB  # for one release to show
_MOST_GROWN = GiB  # that a replay may take, once its sizes are multiplied
_ADDED_UP = 256 * MiB  # by the rounds of a loop
_BLOCK = 2 * MiB  # into which ROCr packs small buffers
_POOLED = {Verb.QUEUES, Verb.FINISHES, Verb.TRIMS}
_POOLING = ("hipMallocAsync", "hipGraphLaunch", "hipGraphAddMemAllocNode", "hipStreamEndCapture")
_GIVING = {Verb.RELEASES, Verb.UNMAPS, Verb.TRIMS, Verb.RESETS, Verb.ENDS}


class _Balance(NamedTuple):
    """After a step. Bytes are added up from the start."""

    taken: int = 0
    given_back: int = 0
    holds: int = 0
    has_pooled: bool = False


def with_check(program: Program, leak: Leak, is_round_trip: bool = False) -> Program | None:
    """None if these steps cannot show such a leak.

    It measures their last releases if it can. A round trip also shows memory that was taken unasked.
    """
    steps = program.steps
    if leak.resource == "files":
        ended = {step.process for step in steps if step.operation in ENDINGS}
        living = [step.process for step in steps if step.operation == "spawn" and step.process not in ended]
        exits = [Step(process, "exit") for process in living]
        return Program((*steps, _under_test(*exits, Step(None, "resources.expect_no_files"))))
    balances = _balances(steps)
    if leak.resource == "vram" and not is_round_trip and (case := _giving_back(steps, balances)):
        return case
    if leak.resource == "vram" and _ends_too_soon(leak.process, steps):
        return None
    loops = (_looping(steps, start, leak) for start in _starts_of_a_round(steps, balances))
    return next(filter(None, loops), None)


def about(program: Program, locations: Collection[str], and_last_releases: bool) -> Program:
    """Without the memory that those steps have nothing to do with, lest its leak should pass for theirs.

    What a pool or a graph gives back at a wait or a trim may be any of its memory.
    """
    steps = program.steps
    last = list(takewhile(_only_gives_back, reversed(steps))) if and_last_releases else []
    chosen = [
        step for step in steps if step in last or any(inner.location in locations for inner in walk([step]))
    ]
    if any(function_named(inner.operation).verbs & _POOLED for inner in walk(chosen)):
        chosen += [step for step in steps if function_named(step.operation).family in _POOLING]
    things: set[Result] = set()
    while not (found := {thing for step in chosen for thing in _things_of(step)}) <= things:
        things |= found
        chosen = [step for step in steps if _things_of(step) & things]
    return without(
        program, lambda step: bool(step.results) and bool(_things_of(step)) and not _things_of(step) & things
    )


def _things_of(step: Step) -> set[Result]:
    """Streams and pools serve many, and so join nothing."""
    named = (thing for thing in (*step.needs, *step.results) if isinstance(thing, Result))
    return {thing for thing in named if thing.type not in ("Stream", "Pool", "Event")}


def _giving_back(steps: Sequence[Step], balances: list[_Balance]) -> Program | None:
    """The last steps that only give back are measured, since the runtime may take memory in any other."""
    if steps and steps[-1].operation == "fails_with":
        process = next(walk(steps[-1].body or ())).process
        failing = (steps[-1], Step(process, "hipDeviceSynchronize"))
        return Program((*steps[:-1], _under_test(Step(None, "vram.returns", (_ADDED_UP,), body=failing))))
    end = next((place for place, now in enumerate(balances) if now.given_back == balances[-1].given_back), 0)
    start = end
    while start and _only_gives_back(steps[start - 1]):
        start -= 1
    while end < len(steps) and _only_gives_back(steps[end]):
        end += 1
    size = balances[end].given_back - balances[start].given_back
    # Memory from a pool comes in chunks, so at another size it would be another experiment.
    may_grow = size >= _BLOCK and not balances[-1].has_pooled
    factor = 1 << ((_ENOUGH - 1) // size).bit_length() if may_grow else 1
    if size * factor < _LEAST or (factor > 1 and balances[-1].taken * factor > _MOST_GROWN):
        return None
    grown = tuple(_grown(step, factor) for step in steps)
    check = Step(None, "vram.releases", (size * factor // MiB * MiB,), body=grown[start:end])
    return Program((*grown[:start], _under_test(check)))


def _grown(step: Step, factor: int) -> Step:
    """With its sizes and its offsets multiplied. A copy or a fill stays as short as it is."""
    touches = function_named(step.operation).verbs & {Verb.READS, Verb.WRITES}

    def grown(name: str, value: Any) -> Any:
        if isinstance(value, Expression):
            return value.left + value.right * factor
        return value * factor if name in ("size", "offset") and not touches else value

    if factor == 1 or not described(step.operation):
        return step
    arguments = tuple(map(grown, parameters_of(step.operation, len(step.arguments)), step.arguments))
    return replace(
        step, arguments=arguments, keywords=tuple((name, grown(name, value)) for name, value in step.keywords)
    )


def _ends_too_soon(process: str | None, steps: Sequence[Step]) -> bool:
    """Before the memory is given back. A loop would keep the process alive, with a leak that it never had."""
    rest = dropwhile(lambda step: not (step.operation in ENDINGS and step.process == process), steps)
    return bool(released_by(list(rest)))


def _starts_of_a_round(steps: Sequence[Step], balances: list[_Balance]) -> Iterator[int]:
    released = released_by(steps)
    taking = (place for place in range(len(steps)) if balances[place + 1].taken > balances[place].taken)
    making = (place for place, step in enumerate(steps) if released.intersection(step.results))
    yield from sorted({*filter(None, [next(taking, None), next(making, None)])})


def _looping(steps: Sequence[Step], start: int, leak: Leak) -> Program | None:
    """A first round is not measured, since the runtime may keep what it needs for those calls."""
    before, body, released = list(steps[:start]), [], released_by(steps[start:])
    made = {thing for step in before for thing in step.makes}
    for step in steps[start:]:
        is_lasting = step.results and step.needs <= made and not released.intersection(step.results)
        if is_lasting and Verb.CREATES in function_named(step.operation).verbs:
            before.append(step)
            made |= step.makes
        elif not released_by([step]) & made and step.operation not in ENDINGS:
            body.append(step)
    queuing = {step.process for step in body if Verb.QUEUES in function_named(step.operation).verbs}
    body += [Step(process, "hipDeviceSynchronize") for process in sorted(filter(None, queuing))]
    balances = _balances([*before, *body, *body])
    first, second = balances[-len(body) - 1], balances[-1]
    if not body or first.holds != second.holds or (leak.resource == "vram" and second.taken == first.taken):
        return None
    count = 1 if leak.resource == "descriptors" else -(-_ADDED_UP // max(second.taken - first.taken, _BLOCK))
    rounds = (Step(None, "rounds", (count,), results=(Result(-1),), body=tuple(body)),) if count > 1 else body
    if leak.resource == "vram":
        check = Step(None, "vram.returns", (_ADDED_UP,), body=tuple(rounds))
    elif Process(str(leak.process)) in made:
        check = Step(
            None, "resources.returns", (Process(str(leak.process)), leak.resource), body=tuple(rounds)
        )
    else:
        return None
    return Program((*before, *body, _under_test(check)))


def _balances(steps: Sequence[Step]) -> list[_Balance]:
    """Before the first step, and after each."""
    holdings, balances = Holdings(state := State()), [_Balance()]
    taken = packed = 0
    has_pooled = False
    for calls in rehearse_each(steps):
        for call in calls:
            holdings.add(call, change := apply(state, call))
            taken += sum(memory.size for memory in change.taken)
            has_pooled |= any(memory.sort is Sort.POOL_MEMORY for memory in change.taken)
            # A rehearsal gives each small buffer a block of its own, which the runtime does not.
            packed += sum(memory.sort is Sort.BUFFER and memory.size <= _BLOCK for memory in change.released)
        given_back = sum(share.given_back for share in holdings.shares.values()) - packed * _BLOCK
        holds = sum(
            hold.count + len(hold.object.mappings)
            for owner in state.processes.values()
            for hold in owner.holds
        )
        balances.append(_Balance(taken, max(given_back, balances[-1].given_back), holds, has_pooled))
    return balances


def released_by(steps: Sequence[Step]) -> set[Result]:
    releasing = (step for step in steps if Verb.RELEASES in function_named(step.operation).verbs)
    return {
        step.arguments[0] for step in releasing if step.arguments and isinstance(step.arguments[0], Result)
    }


def _only_gives_back(step: Step) -> bool:
    return bool(function_named(step.operation).verbs & _GIVING) or _waits(step)


def _waits(step: Step) -> bool:
    return function_named(step.operation).verbs == {Verb.FINISHES}


def _under_test(*steps: Step) -> Step:
    return Step(None, "under_test", body=steps)
