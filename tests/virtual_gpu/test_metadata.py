"""What the render node keeps and tells about a shared buffer. ROCm 7's dma-buf IPC relies on it."""

import pytest

from hip_regress._units import MiB

VRAM_DOMAIN, GTT_DOMAIN = 4, 2


@pytest.fixture
def dmabuf(client):
    return client.export_dmabuf(client.allocate(MiB)[0])


def test_all_holders_share_the_metadata_and_it_ends_with_the_buffer(gpu, client, start, dmabuf):
    ours = client.gem_import(dmabuf)
    assert client.metadata(ours) == [0, ""]
    client.metadata(ours, "first", 7)
    client.send(dmabuf)
    other = start()
    theirs = other.gem_import(other.receive())
    assert other.metadata(theirs) == [7, "first"]
    other.metadata(theirs, "2nd", 8)
    assert client.metadata(ours) == [8, "2nd"]
    client.kill()
    assert other.metadata(theirs) == [8, "2nd"]
    other.kill()
    assert (gpu.probe.used(), list((gpu.folder / "metadata").iterdir())) == (0, [])


def test_metadata_outlasts_the_handle_and_kfd_gives_it_too(client, dmabuf):
    handle = client.gem_import(dmabuf)
    client.metadata(handle, "kept")
    client.gem_close(handle)
    assert client.metadata(handle) == "ENOENT"
    assert client.dmabuf_metadata(dmabuf, 4) == "kept"
    assert client.dmabuf_metadata(dmabuf, 3) == "EINVAL"


def test_too_much_metadata_is_refused_and_none_clears_only_the_bytes(client, dmabuf):
    handle = client.gem_import(dmabuf)
    client.metadata(handle, "x" * 256, 7)
    assert client.metadata(handle, "y", size=257) == "EINVAL"
    assert client.metadata(handle) == [7, "x" * 256]
    client.metadata(handle, "", 9)
    assert client.metadata(handle) == [7, ""]


@pytest.mark.parametrize("config", [{"gpus": 2}], indirect=True)
def test_another_gpu_gets_an_object_of_its_own(client, dmabuf):
    own, foreign = client.gem_import(dmabuf), client.gem_import(dmabuf, gpu=1)
    client.metadata(own, "own")
    assert client.metadata(foreign, gpu=1) == [0, ""]
    client.metadata(foreign, "foreign", gpu=1)
    assert (client.metadata(own), client.metadata(foreign, gpu=1)) == ([0, "own"], [0, "foreign"])
    assert client.create_info(own) == [MiB, 4096, VRAM_DOMAIN]
    assert client.create_info(foreign, gpu=1) == [MiB, 4096, GTT_DOMAIN]
    assert client.create_info(99) == "ENOENT"
