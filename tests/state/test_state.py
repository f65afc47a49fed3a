"""The state, held against the hunt's model and against the virtual GPU's own count."""

from collections import Counter
from functools import partial
from random import Random

import pytest

from hip_regress import (
    MiB,
    hipEventInterprocess,
    hipMemHandleTypePosixFileDescriptor,
    hipMemLocationTypeDevice,
    hipMemLocationTypeHost,
)
from hip_regress._calls.call import Call
from hip_regress._calls.effects import Sort
from hip_regress._calls.trigger import Fact, When
from hip_regress._devices.base import Needs
from hip_regress._devices.choice import DeviceOptions
from hip_regress._hunt import generator
from hip_regress._hunt.steering import Lessons
from hip_regress._hunt.things import Memory, Origin, Unit
from hip_regress._hunt.world import Limits
from hip_regress._matching.history import History
from hip_regress._program.rehearsal import rehearse
from hip_regress._session.session import Session
from hip_regress._session.stack import StackOptions, open_testbed
from hip_regress._session.timeline import lead_to
from hip_regress._state.moment import Visibility
from hip_regress._state.state import State
from hip_regress._state.verbs import apply
from tests.hunt.aimed import COMPANY, aimed

WHOLE = Visibility(True, True, gpus=2)
SORTS = {Origin.MALLOC: Sort.BUFFER, Origin.VMM: Sort.ALLOCATION, Origin.POOL: Sort.POOL_MEMORY}
SORTS[Origin.GRAPH] = Sort.GRAPH_MEMORY
BYTES = {Unit.GRANULE: 2 * MiB, Unit.LARGE: 512 * MiB}


@pytest.mark.parametrize("seed", range(60))
def test_it_holds_what_the_hunts_model_holds(seed, monkeypatch):
    monkeypatch.setattr(generator, "_LENGTHS", [30, 100])
    monkeypatch.setattr(generator._Player, "tidy_up", lambda _: None)
    agrees_with_the_model(generator.generate(str(seed), Limits(2, is_virtual=False), Lessons()))


@pytest.mark.parametrize("family", sorted(COMPANY.keys() - {"scarcity"}))  # which needs a virtual GPU
@pytest.mark.parametrize("seed", range(3))
def test_so_it_does_in_the_rarer_families(family, seed):
    agrees_with_the_model(aimed(f"{family} {COMPANY[family]}", Limits(2, False, processes=2), seed, 200))


def agrees_with_the_model(playthrough):
    state, alive = State(), set()
    for call in rehearse(playthrough.program()):
        change = apply(state, call)
        alive = (alive | {*change.taken}) - {*change.released}
    world = playthrough.world
    memories = {kin for thing in world.things for kin in thing.kin() if isinstance(kin, Memory)}
    due = Counter(
        (SORTS[memory.origin], memory.device, memory.count * BYTES.get(memory.unit, memory.unit.value))
        for memory in memories
        if world.holders(memory)
    )
    assert Counter((memory.sort, memory.gpu, memory.size) for memory in alive) == due


def test_an_allocation_in_host_memory_takes_no_device_memory():
    state = State()
    for handle, location in ((8, hipMemLocationTypeDevice), (16, hipMemLocationTypeHost)):
        given = {"size": handle * MiB, "location": location}
        apply(state, Call("hipMemCreate", arguments=given, results={"handle": handle}))
    apply(state, Call("hipMemRelease", arguments={"handle": 16}))
    assert state.held[0] == 8 * MiB


def play(random, workers):
    """Yields after each random step. `undo` has the steps that give things back."""
    undo, tickets, handles, descriptors = [], [], [], []

    def hold(collection, thing, give_back):
        collection.append(thing)
        undo.append(lambda: (collection.remove(thing), give_back()))

    def export(worker, size):
        buffer = worker.hipMalloc(size)
        hold(tickets, (worker, worker.hipIpcGetMemHandle(buffer), []), lambda: worker.hipFree(buffer))

    def open_(worker, size):
        for _, handle, importers in [ticket for ticket in tickets if worker not in (ticket[0], *ticket[2])][
            :1
        ]:
            importers.append(worker)
            undo.append(partial(worker.hipIpcCloseMemHandle, worker.hipIpcOpenMemHandle(handle)))

    def keep_handle(worker, handle, size):
        hold(handles, (worker, handle, size), lambda: worker.hipMemRelease(handle))

    def create(worker, size):
        keep_handle(worker, worker.hipMemCreate(size, handle_type=hipMemHandleTypePosixFileDescriptor), size)

    def map_(*_):
        for worker, handle, size in handles[-1:]:
            address = worker.map_handle(handle, size)
            undo.append(lambda: (worker.hipMemUnmap(address, size), worker.hipMemAddressFree(address, size)))  # noqa: B023

    def send(receiver, _):
        for worker, handle, size in handles[-1:]:
            ours = worker.hipMemExportToShareableHandle(handle)
            theirs = worker.send_descriptor(ours, to=receiver)
            worker.close(ours)
            hold(descriptors, (receiver, theirs, size), partial(receiver.close, theirs))

    def import_(*_):
        for worker, fd, size in descriptors[-1:]:
            keep_handle(worker, worker.hipMemImportFromShareableHandle(fd), size)

    def give_back(*_):
        if undo:
            undo.pop(random.randrange(len(undo)))()

    for _ in range(40):
        step = random.choice([export, open_, create, map_, send, import_, give_back, give_back])
        yield step(random.choice(workers), random.choice([64, 96, 160]) * MiB)
    while undo:
        yield give_back()


@pytest.mark.slow
def test_it_holds_what_the_virtual_gpu_counts():
    """On a stack that leaks none of this memory."""
    with open_testbed(StackOptions(DeviceOptions("virtual"), "7.2.4", ipc_mode="legacy")) as testbed:
        for seed in range(3):
            with Session(testbed, Needs(), warm=True) as session:
                workers = [session.spawn(name) for name in ("one", "other")]
                session.meet_workers()
                idle = session._meter.read()
                for _ in play(Random(seed), workers):
                    held = History.of(lead_to(None, session.supervisor).history, ()).state.held[0]
                    assert abs(session._meter.read() - idle - held) < 16 * MiB, seed


def test_it_is_exact_and_bounded_however_long_a_program_runs():
    exported = When("hipFree", Fact.LAST_HOLDER, after="hipIpcGetMemHandle")
    history = History([exported], WHOLE)
    history.add(Call("hipMalloc", arguments={"size": MiB}, results={"pointer": MiB}))
    history.add(Call("hipIpcGetMemHandle", arguments={"pointer": MiB}, results={"handle": b"h"}))
    for pointer in range(2 * MiB, 10_000 * MiB, MiB):
        history.add(Call("hipMalloc", arguments={"size": MiB}, results={"pointer": pointer}))
        history.add(Call("hipFree", arguments={"pointer": pointer}))
    assert (history.state.held[0], history.nearest) == (MiB, {})
    assert len(history.state.process("").holds._by_value) < 5000
    history.add(Call("hipFree", arguments={"pointer": MiB}))
    assert history.state.held[0] == 0 and history.nearest[exported].has_fired


@pytest.mark.parametrize(
    ("steps", "facts"),
    [
        ("wait", [Fact.EARLY_WAIT]),
        ("wait record-behind", [Fact.EARLY_WAIT]),
        ("wait record", []),
        ("record wait", []),
        ("record wait record", []),
        ("record wait record-behind", [Fact.OVERTAKEN_WAIT]),
        ("record wait synchronize record-behind", []),
    ],
)
def test_a_wait_for_a_shared_event_is_suspect_only_while_no_record_can_end_it(steps, facts):
    event, waiting, other = 16, 32, 48
    made = [
        Call("hipEventCreateWithFlags", arguments={"flags": hipEventInterprocess}, results={"event": event}),
        Call("hipIpcGetEventHandle", arguments={"event": event}, results={"handle": b"h"}),
        *(Call("hipStreamCreate", results={"stream": stream}) for stream in (waiting, other)),
    ]
    calls = {
        "wait": Call("hipStreamWaitEvent", arguments={"event": event, "stream": waiting}),
        "record": Call("hipEventRecord", arguments={"event": event, "stream": other}),
        "record-behind": Call("hipEventRecord", arguments={"event": event, "stream": waiting}),
        "synchronize": Call("hipStreamSynchronize", arguments={"stream": waiting}),
    }
    triggers = {fact: When("hipDeviceSynchronize", fact) for fact in (Fact.EARLY_WAIT, Fact.OVERTAKEN_WAIT)}
    program = [*made, *map(calls.get, steps.split()), Call("hipDeviceSynchronize", code=None)]
    history = History.of(program, triggers.values(), WHOLE)
    assert [fact for fact, trigger in triggers.items() if history.firings(trigger)] == facts
