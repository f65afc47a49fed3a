"""The shrinker keeps what a predicate needs, in any program."""

from random import Random

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.steps import program_of
from hip_regress._program.shrinking import shortened, shrink


@pytest.mark.parametrize("seed", range(20))
def test_exactly_the_needed_parts_stay(seed):
    random = Random(seed)
    parts = list(range(random.randint(1, 200)))
    needed = set(random.sample(parts, random.randint(0, min(5, len(parts)))))
    assert list(shortened(parts, lambda rest: rest if needed <= set(rest) else None)) == sorted(needed)


@pytest.mark.parametrize(
    ("id", "operation", "kept"),
    [
        ("IPC-016", "hipFree", "spawn vram.size hipMalloc under_test vram.keeps hipFree"),
        (
            "POOL-001",
            "hipStreamSynchronize",
            "spawn under_test race hipStreamCreate rounds hipStreamSynchronize",
        ),
    ],
)
def test_a_step_keeps_what_it_needs_and_what_it_lies_in(id, operation, kept):
    entry = Catalogue().get(id)

    def has_it(program):
        return any(step.operation == operation for step in program)

    assert [step.operation for step in shrink(program_of(entry, entry.variants[0]), has_it)] == kept.split()
