"""Each bug's trigger, against the calls that the cases would make."""

from functools import cache

import pytest

from hip_regress import Bug, Crash, Error, Hang, MiB, When, hipErrorOutOfMemory
from hip_regress._calls.call import Call
from hip_regress._calls.constants import Access
from hip_regress._catalogue.bug import bugs_of
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.steps import program_of
from hip_regress._errors import UsageError
from hip_regress._matching.history import History
from hip_regress._matching.ranking import rank, triggers_of
from hip_regress._matching.sighting import Sighting
from hip_regress._program.recorder import NoProgramError, record
from hip_regress._program.rehearsal import rehearse
from hip_regress._state.moment import Visibility
from hip_regress._units import GiB

_, READ, READ_WRITE = Access
CATALOGUE = Catalogue()
BUGS = [(entry, bug) for entry in CATALOGUE for bug in entry.known]
TRIGGERS = [trigger for _, bug in BUGS for trigger in bug.triggers]


@cache
def history_of(id, name):
    entry = CATALOGUE.get(id)
    (variant,) = (variant for variant in entry.variants if variant.name == name)
    try:
        calls = rehearse(program_of(entry, variant))
    except NoProgramError:
        return None
    return History.of(calls, TRIGGERS, Visibility(True, True, 64 * GiB, 2))


def fires(bug, history, but_for_the_unseen=False):
    approaches = [(trigger, history.nearest.get(trigger)) for trigger in bug.triggers]
    return any(
        near
        and all(
            answer or (but_for_the_unseen and words == trigger.unseen)
            for words, answer in near.answers.items()
        )
        for trigger, near in approaches
    )


def histories(entry, variants):
    return list(filter(None, (history_of(entry.id, variant.name) for variant in variants)))


@pytest.mark.parametrize("entry", [entry for entry in CATALOGUE if entry.known], ids=lambda entry: entry.id)
def test_a_trigger_fires_on_its_case_and_not_on_its_control(entry):
    controls = histories(entry, [variant for variant in entry.variants if variant.is_control])
    for bug in entry.known:
        causes = [CATALOGUE.get(id).known for id in bug.due_to] or [[bug]]
        assert bool(bug.triggers) != bool(bug.due_to)
        for history in histories(entry, [variant for variant in entry.variants if bugs_of([bug], variant)]):
            assert all(
                any(fires(cause, history, but_for_the_unseen=True) for cause in bugs) for bugs in causes
            )
        assert not any(fires(bug, history) for history in controls)


@pytest.mark.parametrize(
    ("owners_access", "is_written", "is_met"),
    [(READ, True, True), (READ, False, False), (READ_WRITE, True, False)],
)
def test_a_peers_copy_meets_vmm_041_only_if_the_owner_cannot_make_it(owners_access, is_written, is_met):
    def case(worker):
        buffer = worker.hipMalloc(2 * MiB)
        mapping = worker.map_handle(worker.hipMemCreate(2 * MiB), 2 * MiB)
        worker.hipMemSetAccess(mapping, 2 * MiB, owners_access)
        worker.hipMemSetAccess(mapping, 2 * MiB, device=1)
        worker.hipSetDevice(1)
        worker.hipMemcpy(*((mapping, buffer) if is_written else (buffer, mapping)), MiB)

    history = History.of(rehearse(record(case)), TRIGGERS, Visibility(True, True, 64 * GiB, 2))
    assert any(fires(bug, history) for bug in CATALOGUE.get("VMM-041").known) == is_met


def test_a_private_case_has_a_trigger_too(write_cases):
    case = """
        @reproducer("ACME-001", known=[Bug(Hang("hipFree"), trigger=When("hipFree", size_from=MiB))])
        def test_it(worker): ...
    """
    entries = [Catalogue([write_cases(case)]).get("ACME-001")]
    for size, ids in ((MiB, ["ACME-001"]), (MiB - 1, [])):
        made = Call("hipMallocPitch", arguments={"height": 1}, results={"pointer": GiB, "pitch": size})
        calls = [made, Call("hipFree", arguments={"pointer": GiB}, code=None)]
        history = History.of(calls, triggers_of(entries), Visibility(True, True))
        assert [match.id for match in rank(entries, Sighting(Hang("hipFree"), history))] == ids


@pytest.mark.parametrize(
    ("make", "cure"),
    [
        (lambda: When("hipFre"), "not among the described calls"),
        (lambda: When("hipFree", "threads"), "then facts"),
        (lambda: When("hipFree", given={"ptr": 0}), "has no argument 'ptr'"),
        (lambda: Bug(Hang(), trigger="hipFree"), "a trigger is a When"),
        (lambda: Bug(Hang(), after_effects=[Crash()]), "too wide"),
    ],
)
def test_a_mistake_in_a_trigger_is_named(make, cure):
    with pytest.raises(UsageError, match=cure):
        make()


@pytest.mark.parametrize(("failures", "is_named"), [(1, False), (2, True)])
def test_a_failure_is_not_its_own_after_effect(failures, is_named):
    entries, code = [CATALOGUE.get("POOL-010")], hipErrorOutOfMemory
    calls = [Call("hipMallocAsync", arguments={"size": MiB, "stream": 0}, code=code) for _ in range(failures)]
    history = History.of(calls, triggers_of(entries), Visibility(True, True))
    matches = rank(entries, Sighting(Error("hipMallocAsync", code), history))
    assert any(match.has_fired for match in matches) == is_named
