"""Sync objects, and the point that a change of a mapping adds to one."""

import pytest

from hip_regress._units import MiB

ADDRESS = 1 << 32
ALL, FOR_SUBMIT = 1, 2
FOREVER = 2**63 - 1


@pytest.fixture
def buffer(client):
    return client.gem_import(client.export_dmabuf(client.allocate(MiB)[0]))


def test_mapping_and_unmapping_each_reach_their_point(client, buffer):
    assert client.drm_version() == [3, 64, 0]
    timeline = client.create_timeline()
    client.gem_map(buffer, ADDRESS, MiB, timeline=timeline, point=5)
    assert [client.wait_points({timeline: point}, FOR_SUBMIT) for point in (0, 5, 6)] == [0, 0, "ETIME"]
    client.gem_unmap(buffer, ADDRESS, timeline=timeline, point=6)
    assert client.wait_points({timeline: 6}) == 0
    client.gem_map(buffer, ADDRESS, MiB, timeline=timeline, point=2)
    assert client.wait_points({timeline: 6}) == 0


@pytest.mark.parametrize("config", [{"drm_minor": 63}], indirect=True)
def test_an_older_driver_maps_but_never_reads_the_point(gpu, client, buffer):
    assert client.drm_version() == [3, 63, 0]
    timeline = client.create_timeline()
    assert client.gem_map(buffer, ADDRESS, MiB, timeline=timeline, point=1) is None
    assert client.wait_points({timeline: 1}, FOR_SUBMIT) == "ETIME"
    assert client.gem_unmap(buffer, ADDRESS, timeline=99) is None
    assert gpu.faults() == []


def test_a_refused_change_reaches_no_point_and_an_unknown_timeline_changes_nothing(client, buffer):
    timeline = client.create_timeline()
    assert client.gem_map(buffer, ADDRESS, MiB, timeline=timeline + 1, point=1) == "ENOENT"
    assert client.gem_unmap(buffer, ADDRESS, timeline=timeline, point=1) == "ENOENT"
    assert client.wait_points({timeline: 1}, FOR_SUBMIT) == "ETIME"


def test_a_wait_leaves_the_driver_free_for_the_mapping_that_ends_it(client, buffer):
    timeline = client.create_timeline()
    client(f"(waiter := in_background(lambda: wait_points({{{timeline}: 1}}, {FOR_SUBMIT}, {FOREVER})))")
    client.gem_map(buffer, ADDRESS, MiB, timeline=timeline, point=1)
    assert client("waiter.result()") == 0


def test_waits_and_handles_follow_the_kernels_rules(client):
    empty, signalled = client.create_timeline(), client.create_timeline(flags=1)
    both = {empty: 0, signalled: 0}
    answers = [client.wait_points(both, flags) for flags in (0, FOR_SUBMIT, FOR_SUBMIT | ALL, 16)]
    assert answers == ["EINVAL", 1, "ETIME", "EINVAL"]
    assert client.wait_points({signalled: 1}) == "EINVAL"
    assert client.create_timeline(flags=2) == "EINVAL"
    assert [client.destroy_timeline(empty) for _ in range(2)] == [None, "EINVAL"]
    assert client.wait_points(both, FOR_SUBMIT) == "ENOENT"
