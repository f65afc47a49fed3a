"""Seeds a hunt with the order in which cases and real programs make their calls.

A sketch is a recipe with a move for each call, and no choices. The generator makes those, and the model works
out what must hold, so nothing that a case expects gets into a hunt.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby, islice
from pathlib import Path
from random import Random

from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.steps import program_of
from hip_regress._errors import UsageError
from hip_regress._hunt.move import MOVES, Move, Purpose
from hip_regress._hunt.recipe import SKETCHED, Recipe, Turn
from hip_regress._program.recorder import NoProgramError
from hip_regress._program.vocabulary import calls_behind, is_operation, names_in
from hip_regress._saved_text import open_text

_LONGEST = 24  # moves
_MOST_CALLS = 20_000  # that are taken from one file
_CALL = re.compile(r"\bhip[A-Z]\w+")


def of_cases(entries: Iterable[Entry]) -> list[Recipe]:
    sketches: list[Recipe] = []
    for entry in entries:
        with contextlib.suppress(NoProgramError):
            program = program_of(entry, min(entry.variants, key=lambda variant: variant.is_control))
            sketches += _sketched((step.process, step.operation) for step in program if step.process)
    return sketches


def of_recording(path: Path) -> list[Recipe]:
    """From the timelines in a folder that `diagnose` wrote, or from a log that names HIP's calls."""
    sketches: list[Recipe] = []
    for file in sorted(path.rglob("timeline.txt")) if path.is_dir() else [path]:
        try:
            with file.open("rb") as data, open_text(data) as lines:
                calls = (("", found[0]) for found in map(_CALL.search, lines) if found)
                sketches += _sketched(islice(calls, _MOST_CALLS))
        except OSError as error:
            raise UsageError(f"cannot read --seed-from {file}: {error.strerror}; check its path") from error
    if not sketches:
        raise UsageError(
            f"--seed-from {path} names no call that a hunt can make; give the --out of `diagnose`, "
            "or a log that was written with AMD_LOG_LEVEL=3"
        )
    return sketches


def _sketched(calls: Iterable[tuple[str, str]]) -> Iterator[Recipe]:
    """Each call is a process and an operation. A loop's later rounds add nothing."""
    known = [call for call, _ in groupby(calls) if _moves_with(call[1])]
    for window in dict.fromkeys(tuple(known[at : at + _LONGEST]) for at in range(0, len(known), _LONGEST)):
        random = Random(str(window))
        yield [
            Turn(SKETCHED, _move_for(operation, random), {"process": process})
            for process, operation in window
        ]


def _move_for(operation: str, random: Random) -> str:
    """A move that does little else is the likeliest to be meant."""
    moves = _moves_with(operation)
    weights = [
        (0.1 if move.purpose is Purpose.ERRS else 1) / len(_operations_of(move)) ** 2 for move in moves
    ]
    return random.choices(moves, weights)[0].name


@cache
def _moves_with(operation: str) -> list[Move]:
    moves = [move for move in MOVES.values() if move.purpose is not Purpose.AUDITS]
    return [move for move in moves if operation in _operations_of(move)] or [
        move for move in moves if any(operation in calls_behind(own) for own in _operations_of(move))
    ]


@cache
def _operations_of(move: Move) -> frozenset[str]:
    """Those that its own code names, and the one that it cites."""
    cited = re.sub("^cu(da)?", "hip", move.cites)
    return frozenset(filter(is_operation, {cited, *names_in(move.function.__code__)}))
