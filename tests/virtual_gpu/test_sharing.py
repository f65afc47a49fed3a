import random

import pytest

from hip_regress._devices.virtual import VirtualGpu
from hip_regress._units import MiB

ADDRESS = 1 << 32


def test_an_imported_handle_shows_the_exporters_bytes(start):
    exporter, importer = start(), start()
    handle, offset = exporter.allocate(MiB)
    exporter.poke(exporter.cpu_map(offset, MiB), "shared")
    _, offset = importer.import_handle(exporter.export_handle(handle))
    assert importer.peek(importer.cpu_map(offset, MiB), 6) == "shared"


def test_exports_repeat_but_imports_do_not(client):
    handle, _ = client.allocate(MiB)
    words = client.export_handle(handle)
    assert client.export_handle(handle) == words
    first, second = client.import_handle(words)[0], client.import_handle(words)[0]
    assert len({handle, first, second}) == 3
    assert client.export_handle(first) == words


def test_a_handle_lives_as_long_as_its_exporter_or_an_importer(start):
    exporter, importer, late = start(), start(), start()
    words = exporter.export_handle(exporter.allocate(MiB)[0])
    importer.import_handle(words)
    exporter.kill()
    late.free(late.import_handle(words)[0])
    importer.kill()
    assert late.import_handle(words) == "EINVAL"


def test_a_dmabuf_keeps_the_buffer_but_not_its_handle(gpu, client):
    handle, _ = client.allocate(MiB)
    words = client.export_handle(handle)
    client.export_dmabuf(handle)
    client.free(handle)
    assert client.import_handle(words) == "EINVAL"
    assert gpu.probe.used() == MiB


def test_the_processs_own_pages_cannot_be_exported(client):
    pages = client.pinned()
    handle, _ = client.allocate(4096, ADDRESS, 4, pages=pages)
    assert client.export_handle(handle) == "EPERM"
    assert client.export_dmabuf(handle) == "EPERM"


@pytest.mark.parametrize("config", [{"driver": "mainline"}], indirect=True)
def test_the_mainline_driver_has_dmabufs_only(gpu, client):
    handle, _ = client.allocate(MiB)
    assert client.export_handle(handle) == "EINVAL"
    assert client.gem_import(client.export_dmabuf(handle)) == 1
    assert client.read("/sys/module/amdgpu/version") == "ENOENT"
    assert gpu.faults() == []


@pytest.mark.parametrize("call", ["import_dmabuf", "gem_import"])
def test_a_descriptor_that_is_no_dmabuf_is_refused(gpu, client, call):
    assert client(f"{call}(999)") == "EBADF"
    assert client(f"{call}(kfd_fd)") == "EINVAL"
    assert gpu.faults() == []


def test_another_gpus_dmabuf_is_refused(tmp_path, config, start):
    with VirtualGpu(tmp_path, config) as other:
        ours, theirs = start(), start(on=other)
        ours.allocate(MiB)
        theirs.send(theirs.export_dmabuf(theirs.allocate(MiB)[0]))
        assert ours.import_dmabuf(ours.receive()) == "EINVAL"


def test_one_close_ends_a_gem_handle_however_often_it_was_imported(gpu, client):
    handle, _ = client.allocate(MiB)
    fds = [client.export_dmabuf(handle) for _ in range(2)]
    assert [client.gem_import(fd) for fd in fds] == [1, 1]
    client.gem_map(1, ADDRESS, MiB)
    client(f"[os.close(fd) for fd in {fds}], free({handle})")
    assert gpu.probe.used() == MiB
    client.gem_close(1)
    assert gpu.probe.used() == 0


def test_gem_mappings_are_checked(client):
    gem = client.gem_import(client.export_dmabuf(client.allocate(2 * MiB)[0]))
    assert client.gem_map(gem, ADDRESS, 2 * MiB, offset=MiB) == "EINVAL"
    assert client.gem_map(gem, ADDRESS + 1, MiB) == "EINVAL"
    assert client.gem_map(gem + 1, ADDRESS, MiB) == "ENOENT"
    assert client.gem_map(gem, ADDRESS, 2 * MiB) is None
    assert client.gem_map(gem, ADDRESS + MiB, MiB) == "EINVAL"
    assert client.gem_unmap(gem, ADDRESS + MiB) == "ENOENT"
    assert client.gem_unmap(gem, ADDRESS) is None


class Model:
    """Makes random calls, and predicts from the references alone which buffers and handles live."""

    def __init__(self, start, seed):
        self.start, self.random = start, random.Random(seed)
        self.clients = [start() for _ in range(3)]
        self.references = []  # each a dict of client, kind, value and size; a buffer's size is unique
        self.in_flight, self.handles, self.pages = [], [], 0

    def used(self):
        return sum({reference["size"] for reference in self.references} | set(self.in_flight))

    def add(self, client, kind, value, size, **more):
        assert isinstance(value, int), value
        self.references.append({"client": client, "kind": kind, "value": value, "size": size} | more)

    def step(self):
        client = self.random.choice(self.clients)
        own = [reference for reference in self.references if reference["client"] is client]
        choices = [self.allocate] * 2 + [self.import_handle] * 2 + [self.receive] * 2 + [self.kill]
        if own and self.random.random() < 0.75:
            self.random.choice([self.derive, self.drop])(client, self.random.choice(own))
        else:
            self.random.choice(choices)(client)

    def allocate(self, client):
        self.pages += 1
        handle, offset = client.allocate(self.pages * 4096)
        self.add(client, "kfd", handle, self.pages * 4096, offset=offset)

    def import_handle(self, client):
        for words, size in self.handles[-2:]:
            reply = client.import_handle(words)
            if any(reference.get("words") == words for reference in self.references):
                self.add(client, "kfd", reply[0], size, offset=reply[1], words=words)
            else:
                assert reply == "EINVAL"

    def receive(self, client):
        if self.in_flight:
            self.add(client, "fd", client.receive(), self.in_flight.pop(0))

    def kill(self, client):
        client.kill()
        self.clients[self.clients.index(client)] = self.start()
        self.references = [reference for reference in self.references if reference["client"] is not client]

    def derive(self, client, source):
        value, size = source["value"], source["size"]
        match source["kind"], self.random.randrange(3):
            case "kfd", 0:
                source["words"] = client.export_handle(value)
                self.handles.append((source["words"], size))
            case "kfd", 1 if "offset" in source:
                self.add(client, "cpu", client.cpu_map(source["offset"], size), size)
            case "kfd", _:
                self.add(client, "fd", client.export_dmabuf(value), size)
            case "fd", 0:
                self.add(client, "kfd", client.import_dmabuf(value), size)
            case "fd", 1:
                gem = {"client": client, "kind": "gem", "value": client.gem_import(value), "size": size}
                self.references += [] if gem in self.references else [gem]
            case "fd", _:
                client.send(value)
                self.references.remove(source)
                self.in_flight.append(size)

    def drop(self, client, reference):
        calls = {"kfd": "free({})", "fd": "os.close({})", "gem": "gem_close({})", "cpu": "cpu_unmap({}, {})"}
        assert client(calls[reference["kind"]].format(reference["value"], reference["size"])) is None
        self.references.remove(reference)


@pytest.mark.parametrize("seed", range(3))
def test_a_buffer_lives_exactly_as_long_as_a_reference(gpu, start, seed):
    model = Model(start, seed)
    for step in range(400):
        model.step()
        assert gpu.probe.used() == model.used(), f"step {step}"
    assert gpu.faults() == []
