"""Each program breaks one rule if `wrong` is true, and none if it is false."""

import pytest

from hip_regress import GiB, MiB
from hip_regress._rules.book import RULES
from tests.rules.script import SIZE, Script

TWINS = {}


def breaks(name):
    return lambda program: TWINS.setdefault(program, name)


@breaks("double-free")
def free_twice(hip, wrong):
    buffer = hip.hipMallocAsync(SIZE)
    hip.hipFreeAsync(buffer)
    if not wrong:
        hip.hipMallocAsync(SIZE, gives=buffer)
    hip.hipFreeAsync(buffer)


@breaks("double-free")
def release_twice(hip, wrong):
    address, handle = hip.hipMemAddressReserve(SIZE), hip.hipMemCreate(SIZE)
    hip.hipMemMap(address, SIZE, handle)
    if not wrong:
        hip.hipMemRetainAllocationHandle(address, gives=handle)
    hip.hipMemRelease(handle)
    hip.hipMemRelease(handle)


@breaks("double-free")
def unmap_twice(hip, wrong):
    address = hip.mapping()
    hip.hipMemUnmap(address, SIZE)
    if not wrong:
        hip.mapping(address)
    hip.hipMemUnmap(address, SIZE)


@breaks("mismatched-free")
def free_pinned_memory(hip, wrong):
    (hip.hipFree if wrong else hip.hipHostFree)(hip.hipHostMalloc(SIZE))


@breaks("mismatched-free")
def free_an_import(hip, wrong):
    peer = hip.other()
    opened = peer.hipIpcOpenMemHandle(hip.hipIpcGetMemHandle(hip.hipMalloc(SIZE)))
    (peer.hipFree if wrong else peer.hipIpcCloseMemHandle)(opened)


@breaks("mismatched-free")
def free_the_middle(hip, wrong):
    hip.hipFreeAsync(hip.hipMalloc(SIZE) + 256 * wrong)


@breaks("mismatched-free")
def free_a_part_of_the_addresses(hip, wrong):
    hip.hipMemAddressFree(hip.hipMemAddressReserve(2 * SIZE), SIZE if wrong else 2 * SIZE)


@breaks("use-after-close")
def use_a_closed_import(hip, wrong):
    peer, handle = hip.other(), hip.hipIpcGetMemHandle(hip.hipMalloc(SIZE))
    opened = peer.hipIpcOpenMemHandle(handle)
    if not wrong:
        peer.hipIpcOpenMemHandle(handle, gives=opened)
    peer.hipIpcCloseMemHandle(opened)
    peer.fill(opened)


@breaks("use-after-free")
def write_after_a_free_in_stream_order(hip, wrong):
    buffer = hip.hipMallocAsync(SIZE, stream := hip.stream())
    steps = [hip.fill, hip.hipFreeAsync]
    for step in reversed(steps) if wrong else steps:
        step(buffer, stream)


@breaks("use-after-free")
def give_a_kernel_freed_memory(hip, wrong):
    """A pointer to a buffer's end is the start of whatever lay after it."""
    first = hip.hipMalloc(SIZE)
    hip.hipFree(hip.hipMalloc(SIZE, gives=first + SIZE))
    hip.kernel(first, first + SIZE + 8 * wrong)


@breaks("use-after-free")
def copy_where_freed_memory_lay(hip, wrong):
    """malloc may have got the addresses since."""
    live, freed = hip.hipMalloc(SIZE), hip.hipMalloc(SIZE)
    hip.hipFree(freed)
    hip.hipMemcpy(live, freed, SIZE, kind=3 if wrong else 1, code=1)


@breaks("use-after-free")
def use_a_symbol_where_freed_memory_lay(hip, wrong):
    hip.hipFree(freed := hip.hipMalloc(SIZE))
    if not wrong:
        hip.hipGetSymbolAddress()
    hip.fill(freed)


@breaks("use-after-free")
def launch_a_graph_on_freed_memory(hip, wrong):
    buffer, stream = hip.hipMalloc(SIZE), hip.stream()
    graph, _ = hip.graph(stream, lambda: hip.kernel(buffer, stream=stream))
    hip.hipFree(buffer)
    if not wrong:
        hip.hipGraphExecKernelNodeSetParams()
    hip.hipGraphLaunch(graph, stream)


@breaks("use-after-free")
def update_a_graph_to_use_freed_memory(hip, wrong):
    freed, kept, stream = hip.hipMalloc(SIZE), hip.hipMalloc(SIZE), hip.stream()
    before, after = (kept, freed) if wrong else (freed, kept)
    executable, _ = hip.graph(stream, lambda: hip.kernel(before, stream=stream))
    hip.hipStreamBeginCapture(stream, 0)
    hip.kernel(after, stream=stream)
    hip.hipGraphExecUpdate(executable, hip.hipStreamEndCapture(stream))
    hip.hipFree(freed)
    hip.hipGraphLaunch(executable, stream)


@breaks("use-after-free")
def use_before_a_free_that_is_held_up(hip, wrong):
    buffer, freeing, using = hip.hipMalloc(SIZE), hip.stream(), hip.stream()
    hip.hipStreamWaitValue32(freeing, hip.hipHostMalloc(4))
    hip.hipFreeAsync(buffer, freeing)
    hip.fill(buffer, freeing if wrong else using)


@breaks("use-after-free")
def record_a_destroyed_event(hip, wrong):
    event = hip.event(0)
    hip.hipEventDestroy(event if wrong else hip.event(0))
    hip.hipEventRecord(event)


@breaks("use-after-free")
def open_a_freed_export(hip, wrong):
    handle = hip.hipIpcGetMemHandle(buffer := hip.hipMalloc(SIZE))
    hip.hipFree(buffer if wrong else hip.hipMalloc(SIZE))
    hip.other().hipIpcOpenMemHandle(handle)


@breaks("use-after-free")
def crash_on_freed_pinned_memory(hip, wrong):
    pinned = hip.hipHostMalloc(SIZE)
    if wrong:
        hip.hipHostFree(pinned)
    hip.read(pinned + 8, code=None)


@breaks("use-after-unmap")
def write_after_an_unmap(hip, wrong):
    address = hip.mapping()
    hip.hipMemUnmap(address, SIZE)
    if not wrong:
        hip.mapping(address)
    hip.fill(address)


@breaks("use-after-unmap")
def give_a_kernel_a_sparse_array(hip, wrong):
    address = hip.mapping(hip.hipMemAddressReserve(2 * SIZE))
    hip.mapping(address + SIZE)
    hip.hipMemUnmap(address, 2 * SIZE if wrong else SIZE)
    hip.kernel(address)


@breaks("free-while-open")
def free_before_the_peer_closes(hip, wrong):
    peer, buffer = hip.other(), hip.hipMalloc(SIZE)
    opened = peer.hipIpcOpenMemHandle(hip.hipIpcGetMemHandle(buffer))
    steps = [lambda: peer.hipIpcCloseMemHandle(opened), lambda: hip.hipFree(buffer)]
    for step in reversed(steps) if wrong else steps:
        step()


@breaks("free-while-open")
def free_before_the_peers_end_is_noticed(hip, wrong):
    peer, buffer = hip.other(), hip.hipMalloc(SIZE)
    opened = peer.hipIpcOpenMemHandle(hip.hipIpcGetMemHandle(buffer))
    hip.hipFree(buffer)
    if wrong:
        peer.fill(opened)
    peer.exit()


@breaks("use-before-allocation")
def use_on_another_stream(hip, wrong):
    one, other = hip.stream(), hip.stream()
    buffer = hip.hipMallocAsync(SIZE, one)
    if not wrong:
        hip.hipStreamWaitEvent(other, hip.event(one))
    hip.kernel(buffer, stream=other)


@breaks("use-before-allocation")
def use_a_graphs_memory(hip, wrong):
    stream = hip.stream()
    graph, buffer = hip.graph(stream, lambda: hip.hipMallocAsync(SIZE, stream))
    if not wrong:
        hip.hipGraphLaunch(graph, stream)
    hip.fill(buffer, stream)


@breaks("unordered-free")
def free_after_a_graph_on_another_stream(hip, wrong):
    buffer, one, other = hip.hipMalloc(SIZE), hip.stream(), hip.stream()
    hip.hipGraphLaunch(hip.graph(one, lambda: hip.fill(buffer, one))[0], other if wrong else one)
    hip.hipFreeAsync(buffer, one)


@breaks("unordered-free")
def free_the_neighbour_of_a_kernels_range(hip, wrong):
    first = hip.hipMalloc(SIZE)
    second = hip.hipMalloc(SIZE, gives=first + SIZE)
    hip.kernel(*([second] if wrong else [first, first + SIZE]), stream=hip.stream())
    hip.hipFreeAsync(second)


@breaks("double-free")
def close_what_was_opened_by_two_unseen_handles(hip, wrong):
    opened = hip.hipIpcOpenMemHandle(b"one")
    if not wrong:
        hip.hipIpcOpenMemHandle(b"other", gives=opened)
    hip.hipIpcCloseMemHandle(opened)
    hip.hipIpcCloseMemHandle(opened)


@breaks("unordered-free")
def free_after_a_launch_on_each_stream(hip, wrong):
    """The launches of one executable graph come in order, and those of two do not."""
    buffer, one, other = hip.hipMalloc(SIZE), hip.stream(), hip.stream()
    graphs = [hip.graph(one, lambda: hip.fill(buffer, one))[0] for _ in range(2)]
    hip.hipGraphLaunch(graphs[0], one)
    hip.hipGraphLaunch(graphs[wrong], other)
    hip.hipFreeAsync(buffer, other)


@breaks("partial-unmap")
def unmap_a_half(hip, wrong):
    address = hip.mapping(hip.hipMemAddressReserve(2 * SIZE), size=2 * SIZE if wrong else SIZE)
    hip.hipMemUnmap(address, SIZE)


@breaks("unmap-in-use")
def unmap_the_other_view(hip, wrong):
    handle, views = hip.hipMemCreate(SIZE), [hip.hipMemAddressReserve(SIZE) for _ in range(2)]
    for view in views:
        hip.hipMemMap(view, SIZE, handle)
        hip.hipMemSetAccess(view, SIZE)
    hip.fill(views[1], hip.stream())
    hip.hipMemUnmap(views[wrong], SIZE)


@breaks("unmap-in-use")
def shrink_under_a_kernel(hip, wrong):
    address = hip.mapping(hip.hipMemAddressReserve(2 * SIZE))
    hip.mapping(address + SIZE)
    hip.kernel(address, stream=hip.stream())
    hip.hipMemUnmap(address, 2 * SIZE if wrong else SIZE)


@breaks("still-mapped")
def free_mapped_addresses(hip, wrong):
    address = hip.mapping()
    if not wrong:
        hip.hipMemUnmap(address, SIZE)
    hip.hipMemAddressFree(address, SIZE)


@breaks("out-of-range")
def fill_too_much(hip, wrong):
    hip.fill(hip.hipMalloc(SIZE) + 16, size=SIZE - 16 + wrong)


@breaks("out-of-range")
def fill_too_many_words(hip, wrong):
    hip.hipMemsetD32(hip.hipMalloc(SIZE), SIZE // 4 + wrong)


@breaks("out-of-range")
def copy_a_row_too_many(hip, wrong):
    """The last row needs no padding."""
    hip.hipMemcpy2D(hip.hipMalloc(9 * 512 + 100), 512, hip.address(), 100, 100, 10 + wrong)


@breaks("out-of-range")
def copy_on_into_the_next_reservation(hip, wrong):
    address = hip.mapping()
    if not wrong:
        hip.mapping(hip.hipMemAddressReserve(SIZE, gives=address + SIZE))
    hip.fill(address, size=2 * SIZE)


@breaks("out-of-range")
def copy_more_than_is_pinned(hip, wrong):
    host = hip.hipHostMalloc(SIZE) if wrong else hip.address()
    if not wrong:
        hip.hipHostRegister(host, SIZE)
    hip.hipMemcpy(hip.hipMalloc(2 * SIZE), host, 2 * SIZE)


@breaks("out-of-range")
def grant_access_to_a_hole(hip, wrong):
    address = hip.mapping(hip.hipMemAddressReserve(2 * SIZE))
    hip.hipMemSetAccess(address, 2 * SIZE if wrong else SIZE)


@breaks("access-not-granted")
def write_without_access(hip, wrong):
    hip.fill(hip.mapping(flags=0 if wrong else 3))


@breaks("access-not-granted")
def write_what_may_only_be_read(hip, wrong):
    pair = [hip.mapping(flags=1), hip.hipMalloc(SIZE)]
    hip.hipMemcpy(*(pair if wrong else reversed(pair)), SIZE)


@breaks("access-not-granted")
def run_a_kernel_on_a_peers_mapping(hip, wrong):
    address = hip.mapping()
    hip.hipSetDevice(1)
    if not wrong:
        hip.hipMemSetAccess(address, SIZE, device=1)
    hip.kernel(address)


@breaks("access-not-granted")
def grant_each_gpu_its_own_access(hip, wrong):
    address, each = hip.mapping(flags=0), (3, 0) if wrong else (0, 3)
    hip.hipMemSetAccess(address, SIZE, devices=(0, 1), locations=(1, 1), flags=each[0], each_flags=each)
    hip.hipSetDevice(1)
    hip.kernel(address)


@breaks("access-not-granted")
def run_a_kernel_on_a_peers_buffer(hip, wrong):
    buffer = hip.hipMalloc(SIZE)
    hip.hipSetDevice(1)
    if not wrong:
        hip.hipDeviceEnablePeerAccess(0)
    hip.kernel(buffer)


@breaks("relaunch-before-free")
def relaunch(hip, wrong):
    stream = hip.stream()
    graph, buffer = hip.graph(stream, lambda: hip.hipMallocAsync(SIZE, stream))
    hip.hipGraphLaunch(graph, stream)
    hip.hipFreeAsync(hip.hipMalloc(SIZE) if wrong else buffer, stream)
    hip.hipGraphLaunch(graph, stream)


@breaks("relaunch-before-free")
def relaunch_with_a_flag(hip, wrong):
    stream = hip.stream()
    graph, _ = hip.graph(stream, lambda: hip.hipMallocAsync(SIZE, stream), flags=int(not wrong))
    hip.hipGraphLaunch(graph, stream)
    hip.hipGraphLaunch(graph, stream)


@breaks("forbidden-in-capture")
def wait_for_a_captured_event(hip, wrong):
    stream = hip.stream()
    earlier = hip.event(stream)
    hip.graph(stream, lambda: hip.hipEventSynchronize(hip.event(stream) if wrong else earlier))


@breaks("forbidden-in-capture")
def use_the_null_stream_in_a_capture(hip, wrong):
    buffer = hip.hipMalloc(SIZE)
    hip.graph(hip.stream(blocking=wrong), lambda: hip.fill(buffer))


@breaks("forbidden-in-capture")
def allocate_in_a_capture(hip, wrong):
    """In relaxed mode, the refusal is ROCm's bug."""
    hip.hipStreamBeginCapture(hip.stream(), 0 if wrong else 2)
    hip.hipMalloc(SIZE, code=900)


@breaks("forbidden-in-capture")
def wait_after_a_spoilt_capture(hip, wrong):
    hip.hipStreamBeginCapture(stream := hip.stream(), 0)
    if not wrong:
        hip.hipStreamEndCapture(stream, code=901)
    hip.hipStreamSynchronize(stream)


@breaks("pile-up")
def never_release_the_handles(hip, wrong):
    address, handles = hip.hipMemAddressReserve(4 * SIZE), [hip.hipMemCreate(SIZE) for _ in range(4)]
    for place, handle in enumerate(handles):
        hip.hipMemMap(address + place * SIZE, SIZE, handle)
    if wrong:
        hip.hipMemUnmap(address, 4 * SIZE)
        hip.hipMemAddressFree(address, 4 * SIZE)
    hip.exit()


@breaks("bad-host-access")
def read_device_memory(hip, wrong):
    hip.read((hip.hipMalloc if wrong else hip.hipMallocManaged)(SIZE), code=None)


@breaks("hip-after-fork")
def allocate_in_a_child(hip, wrong):
    hip.hipMalloc(SIZE)
    if wrong:
        hip.fork("peer")
    hip.other().hipMalloc(SIZE, code=None)


@breaks("own-handle")
def open_ones_own_handle(hip, wrong):
    (hip if wrong else hip.other()).hipIpcOpenMemHandle(hip.hipIpcGetMemHandle(hip.hipMalloc(SIZE)), code=201)


@breaks("wrong-object")
def export_a_private_allocation(hip, wrong):
    hip.hipMemExportToShareableHandle(hip.hipMemCreate(SIZE, handle_type=int(not wrong)), code=1)


@breaks("unknown-object")
def export_a_pointer_from_malloc(hip, wrong):
    hip.hipIpcGetMemHandle(hip.address() if wrong else hip.hipMalloc(SIZE), code=1)


@breaks("invalid-value")
def wait_with_an_events_flags(hip, wrong):
    hip.hipStreamWaitEvent(hip.stream(), hip.event(0), flags=2 * wrong, code=1)


@breaks("invalid-value")
def choose_a_missing_device(hip, wrong):
    hip.hipSetDevice(1 + wrong, code=101)


@breaks("no-room")
def pass_a_pools_limit(hip, wrong):
    pool = hip.hipMemPoolCreate(max_size=GiB)
    hip.hipMallocFromPoolAsync(512 * MiB, pool)
    hip.hipMallocFromPoolAsync(512 * MiB + wrong, pool, code=2)


@breaks("wait-for-held-work")
def wait_behind_a_host_function(hip, wrong):
    held, free = hip.stream(), hip.stream()
    hip.hipLaunchHostFunc(held)
    hip.hipStreamSynchronize(held if wrong else free, code=None)


@pytest.mark.parametrize("wrong", [True, False], ids=["wrong", "twin"])
@pytest.mark.parametrize("program", TWINS, ids=lambda program: program.__name__)
def test_only_the_wrong_program_breaks_the_rule(program, wrong):
    program(hip := Script(), wrong)
    assert hip.broken() == [TWINS[program]] * wrong


def test_every_rule_has_a_twin_a_cure_and_a_page():
    assert sorted(rule.name for rule in RULES) == sorted(set(TWINS.values()))
    assert all(rule.sentence and rule.cure and rule.page.url.startswith("https://") for rule in RULES)
