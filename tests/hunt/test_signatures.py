from collections import Counter

import pytest

from hip_regress import Crash, Error, Leak, Wrong
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._hunt.move import MOVES
from hip_regress._hunt.recipe import Turn, played
from hip_regress._hunt.signatures import SIGNATURES, Signature, name_of
from hip_regress._hunt.world import Ground
from hip_regress._release import Release

CATALOGUE = Catalogue()


def test_each_signature_names_a_bug_and_moves_that_exist():
    for signature in SIGNATURES:
        assert CATALOGUE.get(signature.id).known
        assert {each.split()[0] for each in signature.features} <= MOVES.keys()


@pytest.mark.parametrize(
    ("moves", "symptom", "release", "id"),
    [
        ("create map_apart retain release upload read", Wrong("bytes"), "7.2.4", "VMM-004"),
        ("create map_apart retain release upload read", Wrong("bytes"), "7.12", None),
        ("create map_apart upload read", Wrong("bytes"), "7.2.4", None),
        ("create map_apart free_mapped_addresses", Error("hipMemAddressFree", 999), "7.2.4", "VMM-021"),
        ("create map_apart free_mapped_addresses", Error("hipMemAddressFree", 2), "7.2.4", None),
        ("reserve create map_more_than_there_is", Wrong("hipMemMap"), "7.2.4", "VMM-039"),
        ("race", Crash("hipMemAddressFree", "SIGSEGV"), "6.4.3", "VMM-035"),
        ("race", Crash("hipMemAddressFree", "SIGSEGV"), "6.1.0", None),
        ("build_graph instantiate launch_graph", Leak("vram"), "7.2.4", "GRAPH-004"),
        ("build_graph instantiate launch_graph", Leak("vram"), "6.4.3", None),
    ],
)
def test_a_bug_is_named_only_by_its_moves_and_symptom_on_a_stack_that_has_it(moves, symptom, release, id):
    game = played([Turn(*each) for each in enumerate(moves.split())], Ground(1, is_virtual=True))
    stack = StackTraits("virtual", Release.parse(release), "dmabuf", "amdgpu-dkms", "gfx90a")
    assert name_of(game.program(as_case=True), game.features, symptom, CATALOGUE, stack) == id


def test_a_leak_must_show_after_the_call_that_its_signature_names():
    signature, moves = Signature("VMM-009", ("unmap",), Leak("vram", after="hipMemUnmap")), Counter(["unmap"])
    assert signature.fits(moves, Leak("vram", after="hipMemUnmap"))
    assert not signature.fits(moves, Leak("vram", after="hipMemAddressFree"))
    assert not signature.fits(moves, Wrong("bytes"))
