"""A match is confirmed only if the program did what the bug needs, and the bug's case fails here."""

from dataclasses import replace

import pytest

from hip_regress import Error
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.sighting import Sighting
from hip_regress._catalogue.steps import program_of
from hip_regress._devices.choice import DeviceOptions
from hip_regress._diagnose.suspects import suspects
from hip_regress._release import Release
from hip_regress._session.stack import StackOptions, open_stack

CATALOGUE = Catalogue()


@pytest.fixture(scope="module")
def stack():
    with open_stack(StackOptions(DeviceOptions("virtual"), "6.1.0")) as opened:
        yield opened


def as_in(id, symptom, traits):
    entry = CATALOGUE.get(id)
    return Sighting.of_program(program_of(entry, entry.variants[0]), symptom, traits)


def best(sighting, stack):
    found = suspects(CATALOGUE, [sighting], stack).found[0]
    return found.match.id, found.status, found.reproduced


def test_an_unchanged_program_gets_its_id_with_the_cure(diagnose, scenes):
    run = diagnose(scenes, "map-and-release", runtime="6.1.0")
    first = run.diagnosis["matches"][0]
    assert (first["id"], first["confirmed"], first["fixed_in"]) == ("VMM-008", True, "6.3.0")
    assert CATALOGUE.get("VMM-008").workaround in run.stdout


def test_both_halves_are_needed(stack):
    seen = as_in("VMM-001", Error("hipMemCreate", 801), stack.traits)
    assert best(seen, stack) == ("VMM-001", "confirmed", True)
    assert best(seen, None) == ("VMM-001", "possible", None)
    assert best(replace(seen, calls=(), complete=False), stack) == ("VMM-001", "possible", True)
    assert best(replace(seen, is_tolerated=True), stack) == ("VMM-001", "possible", True)
    assert best(replace(seen, is_supposed=True), stack) == ("VMM-001", "possible", True)


def test_a_bug_whose_case_passes_here_is_unlikely(stack):
    seen = as_in(
        "POOL-017", Error("hipMemPoolSetAttribute", 1), replace(stack.traits, release=Release(6, 0, 2))
    )
    assert best(seen, stack) == ("POOL-017", "unlikely", False)


def test_a_case_that_would_change_the_virtual_driver_confirms_nothing(stack):
    seen = as_in("IPC-007", Error("hipIpcOpenMemHandle", 17), replace(stack.traits, driver="mainline"))
    assert best(seen, stack) == ("IPC-007", "possible", None)
