"""What a watch has looked at, and what it could not. An all-clear is given only for the former."""

from collections.abc import Iterator

from hip_regress._diagnose.debts import SMALLEST_LEAK
from hip_regress._diagnose.watch import Watch
from hip_regress._processes.child import signal_name
from hip_regress._text import counted
from hip_regress._units import format_bytes

_WHY_UNFOLLOWED = (
    "Calls cannot be followed in a process that is linked statically, is setuid, runs in a container of its "
    "own, or was started without LD_AUDIT"
)


def unfollowed_gaps(watch: Watch) -> Iterator[str]:
    if unfollowed := list(watch.unfollowed.found.values()):
        more = f" and {len(unfollowed) - 1} more" if unfollowed[1:] else ""
        yield f"the calls of {unfollowed[0]}{more} were not followed. {_WHY_UNFOLLOWED}"
    elif not watch.members:
        yield f"no HIP call was seen. {_WHY_UNFOLLOWED}"


def gaps_of(watch: Watch, has_symptom: bool) -> Iterator[str]:
    yield from unfollowed_gaps(watch)
    if not (watch.hang or watch.crash):  # Either one cuts the program short, and is reported as itself.
        yield from _cut_short(watch, has_symptom)
    yield from _unread_gpus(watch)
    if not has_symptom:
        yield from _unmeasured_frees(watch)


def all_clear(watch: Watch) -> list[str]:
    cards = watch.gauge.used_cards
    given, measured = _given_and_measured(watch)
    processes = f"{len(watch.members)} process{'es' if len(watch.members) > 1 else ''}"
    covered = f"That covers the HIP calls of {processes}"
    if measured >= SMALLEST_LEAK:
        part = f"{format_bytes(measured)} of " if measured < given else ""
        covered += (
            f", and leaks of {format_bytes(SMALLEST_LEAK)} or more in {part}the {format_bytes(given)} "
            f"of VRAM that was given back on {counted(len(cards), 'GPU')}"
        )
    else:
        covered += ", which gave back too little VRAM for a leak to show"
    managed = "managed memory or of " if "hipMallocManaged" in watch.trace.counts else ""
    caught = "a crash that the program caught, " if watch.status else ""
    return [
        "No hang, crash, failed call, leak or misuse was seen.",
        f"{covered}. It also covers the files, shared descriptors and pinned memory that the runtime keeps "
        f"for what was given back. It does not cover {caught}wrong data, or leaks of {managed}the runtime's "
        "heap.",
    ]


def _cut_short(watch: Watch, has_symptom: bool) -> Iterator[str]:
    members = watch.members.values()
    # The command's own status tells more, since not every language exits through the C library.
    died = [
        member for member in members if member.has_ended and not member.has_exited and member.pid != watch.pid
    ]
    # A program may end its helpers on purpose. If it fails for no known reason, it may have run out of time.
    is_excused = has_symptom or (watch.status == 0 and len(died) < len(members))
    killed = [member.name for member in died if not (is_excused and member.was_dismissed)]
    if watch.asked_to_end_by:
        yield f"the program was interrupted by {signal_name(watch.asked_to_end_by)} before its end"
    elif watch.status and watch.status < 0:
        yield f"the program was killed by {signal_name(-watch.status)} before its end"
    elif killed:
        yield f"{', '.join(killed)} did not exit, but {'were' if killed[1:] else 'was'} killed"
    elif watch.status and watch.pid in watch.members and not watch.members[watch.pid].has_exited:
        yield "the program failed without the C library's exit, as one in Go does when it has caught a crash"


def _unread_gpus(watch: Watch) -> Iterator[str]:
    gauge = watch.gauge
    for card in gauge.used_cards:
        if card.trouble:
            yield f"no leak can be told on GPU {card.device}: {card.trouble}"
    for name, share in gauge.holdings.shares.items():
        if share.is_used and not name:
            yield "HIP did not say on which GPU the program's memory lies, so no leak can be told"
        elif share.is_used and name not in gauge.cards:
            yield f"the program has used the GPU at {name}, which is not among those that --gpu chose"


def _unmeasured_frees(watch: Watch) -> Iterator[str]:
    for card in watch.gauge.used_cards:
        given, measured = card.leaks.share.given_by_calls, card.leaks.measured
        if not card.trouble and measured < SMALLEST_LEAK <= given - measured:
            yield (
                f"the {format_bytes(given)} that the program gave back on GPU {card.device} could not be "
                "measured, since it was taking memory at the same time"
            )
        elif not card.trouble and 2 * card.leaks.highest_rise < SMALLEST_LEAK <= min(
            given, card.leaks.most_held
        ):
            yield f"the VRAM in use on GPU {card.device} did not rise with what the program took"
    if makers := sorted(watch.gauge.holdings.unsized):
        yield f"the size of memory from {' and '.join(makers)} is not known, so a leak of it would not show"


def _given_and_measured(watch: Watch) -> tuple[int, int]:
    leaks = [card.leaks for card in watch.gauge.used_cards]
    given = sum(card.share.given_by_calls for card in leaks)
    return given, sum(min(card.measured, card.share.given_by_calls) for card in leaks)
