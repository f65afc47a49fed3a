"""A private case that meets a known bug says which, and one with a mistake of its own blames none."""

import sys
import tarfile

import pytest

from hip_regress import Crash, Error, Leak, Wrong
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.codes import MESSAGES
from hip_regress._catalogue.steps import program_of
from hip_regress._program.rehearsal import rehearse
from hip_regress._release import Release
from hip_regress._session.resemblance import matches_of
from hip_regress._verdicts.observation import Lead, Observation

CASES = """
    @reproducer("ACME-001")
    def test_cycle(worker, vram):
        size = 256 * MiB
        with under_test(), vram.returns(size):
            handle = worker.hipMemCreate(size)
            address = worker.hipMemAddressReserve(size)
            worker.hipMemMap(address, size, handle)
            worker.hipMemUnmap(address, size)
            worker.hipMemRelease(handle)
            worker.hipMemAddressFree(address, size)

    @reproducer("ACME-002")
    def test_forgets_to_free(worker, vram):
        with under_test(), vram.returns(256 * MiB):
            worker.hipMalloc(256 * MiB)

    @reproducer("ACME-003")
    def test_frees_twice(worker):
        buffer = worker.hipMalloc(4 * MiB)
        worker.hipFree(buffer)
        worker.hipFree(buffer)

    @reproducer("MORE-001")
    def test_one_gpu(worker):
        address = worker.map_handle(worker.hipMemCreate(2 * MiB), 2 * MiB)
        worker.write(address, 2 * MiB, 1)
        worker.expect_bytes(address, 2 * MiB, 1)

    @reproducer("MORE-002")
    def test_second_chunk_alone(worker):
        address = worker.hipMemAddressReserve(8 * MiB)
        worker.hipMemMap(address, 2 * MiB, worker.hipMemCreate(2 * MiB))
        worker.hipMemMap(address + 2 * MiB, 6 * MiB, worker.hipMemCreate(6 * MiB))
        worker.hipMemSetAccess(address + 2 * MiB, 6 * MiB)

    @reproducer("MORE-003")
    def test_other_output_is_null(worker):
        worker.hipMemGetAddressRange(worker.hipMalloc(4 * MiB), size=NULL)
"""


@pytest.fixture(scope="module")
def folder(write_cases):
    return write_cases(CASES)


def test_a_private_case_and_its_bundle_name_the_known_bug(hip_regress, ask, folder):
    done = hip_regress("run", "acme", "--cases", folder, "--device", "virtual", "--runtime", "6.1.0")
    assert set(done.outcomes.values()) == {"regression"}
    alike = {id: result["variants"][0]["resembles"] for id, result in done.results.items()}
    assert (alike["ACME-001"][0], alike["ACME-002"], alike["ACME-003"]) == ("VMM-008", [], [])
    assert "it resembles VMM-008 (fixed in ROCm" in " ".join(done.stdout.split())

    assert "may be a duplicate" not in ask("bundle", done.out, "ACME-003", "--cases", folder)[1]
    assert "hip-regress show VMM-008" in ask("bundle", done.out, "ACME-001", "--cases", folder)[1]
    with tarfile.open(done.out / "ACME-001.tar.gz") as archive:
        assert (
            b"hip-regress finds that it resembles VMM-008" in archive.extractfile("ACME-001/issue.md").read()
        )


@pytest.mark.parametrize(
    ("id", "symptom", "release", "known"),
    [
        ("ACME-001", Leak("vram"), "6.1.0", "VMM-008"),
        ("ACME-001", Leak("vram"), "6.4.3", None),
        ("ACME-002", Leak("vram"), "6.1.0", None),
        ("ACME-003", Error("hipFree", 1), "6.1.0", None),
        ("MORE-001", Wrong("bytes"), "10.0", None),
        ("MORE-002", Error("hipMemSetAccess", 1), "7.2.4", "VMM-010"),
        ("MORE-003", Crash("hipMemGetAddressRange", "SIGSEGV"), "7.2.4", "VMM-006"),
    ],
)
def test_a_program_is_known_only_where_its_bug_is(folder, id, symptom, release, known):
    entry = Catalogue((folder,)).get(id)
    stack = StackTraits("virtual", Release.parse(release), "legacy", "amdgpu-dkms", "gfx90a", "release")
    seen = Observation(symptom, lead=Lead(history=rehearse(program_of(entry, entry.variants[0]))))
    matches = matches_of(seen, Catalogue(), stack, vram=None)
    assert next((match.id for match in matches if match.is_known), None) == known


def test_the_messages_are_the_runtimes(hip_regress):
    script = f"""
import ctypes
text = ctypes.CDLL("libamdhip64.so").hipGetErrorString
text.restype = ctypes.c_char_p
for code in {list(map(int, MESSAGES.values()))}: print(text(code).decode())"""
    done = hip_regress("exec", "--runtime", "7.2.4", "--", sys.executable, "-c", script)
    assert done.stdout.splitlines() == list(MESSAGES)
