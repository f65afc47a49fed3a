"""Each replay beside the software itself: the same calls, the same triggers and the same verdict."""

import subprocess
import sys
import sysconfig
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from hip_regress import MiB, under_test
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import function_named
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.editions import Edition, named_edition
from hip_regress._release import Release
from hip_regress._session.real import PROGRAMS, Running
from hip_regress._session.stack import StackOptions, open_stack
from hip_regress._session.timeline import lead_to
from hip_regress._session.variant import VariantRunner, body_of
from hip_regress._software.copies import SOFTWARE, Copy, Software
from tools.met_bugs import bugs_met_by

pytestmark = [pytest.mark.exhaustive, pytest.mark.timeout(1800)]
CATALOGUE = Catalogue()
RELEASE = Release(7, 2, 4)
SHARING = {Verb.EXPORTS, Verb.IMPORTS, Verb.MAPS, Verb.UNMAPS, Verb.GRANTS}
OTHERS = (
    "hipExtMallocWithFlags",
    "hipIpcCloseMemHandle",
    "hsa_amd_ipc_memory_detach",
    "hipMemPool",
    "hipMemAddress",
    "hipMemCreate",
    "hipMemRelease",
)


def manages_memory(call):
    return call.function.startswith(OTHERS) or not SHARING.isdisjoint(function_named(call.function).verbs)


@pytest.fixture(scope="module", params=["dmabuf", "legacy"])
def stack(request):
    with open_stack(StackOptions(runtime=str(RELEASE), ipc_mode=request.param)) as opened:
        yield opened


@pytest.fixture
def run(stack, monkeypatch):
    """Gives a variant's result, and the calls of its first attempt."""
    started, start = [], Running.__init__
    monkeypatch.setattr(
        Running, "__init__", lambda self, *given: (started.append(self), start(self, *given))[1]
    )

    def observe(entry, variant):
        body, attempts = body_of(entry, variant), []
        started.clear()

        def call(session):
            try:
                body.call(session)
            finally:
                attempts.append(started[-1].calls if started else lead_to(None, session.supervisor).history)

        result = VariantRunner(stack, CATALOGUE).run(entry, variant, replace(body, call=call)).result
        return result, [call for call in attempts[0] if call.code == 0]

    return observe


def assert_alike(edition, replayed, real):
    (replay_result, replay_calls), (real_result, real_calls) = replayed, real
    assert real_result.observed.is_verdict, real_result.summary
    assert not real_result.outcome.is_unexplained, real_result.summary
    kinds = [result.symptom and result.symptom.pattern() for result in (replay_result, real_result)]
    assert kinds[0] == kinds[1]
    if real_result.symptom is None:  # A failure cuts both short.
        functions = [
            {call.function for call in filter(manages_memory, calls)} for calls in (replay_calls, real_calls)
        ]
        assert functions[0] == functions[1]
    met = {id for id, bug in bugs_met_by(CATALOGUE, real_calls, edition.replay.gpus) if bug._spans(RELEASE)}
    assert met <= {*edition.dependencies, *edition.workload.unaffected_by}


def exported_sizes(calls):
    """An address is used again, so an export has the size of the latest allocation there."""
    sizes, exported = {}, Counter()
    for call in calls:
        if "Malloc" in call.function:
            sizes[call.process, call.results["pointer"]] = call.arguments["size"]
        elif call.function == "hipIpcGetMemHandle":
            exported[sizes[call.process, call.arguments["pointer"]]] += 1
    return exported


@pytest.mark.parametrize("id", ["USE-107", "USE-108", "USE-109", "USE-117"])
def test_a_real_twin(run, id):
    twin = CATALOGUE.get(id)
    replay = CATALOGUE.get(twin.real_of)
    replayed, real = (run(entry, entry.variants[0]) for entry in (replay, twin))
    assert_alike(Edition(replay), replayed, real)
    if id != "USE-117":  # The real mori gets a smaller heap, since it zeroes all of it.
        assert getattr(replayed[0].symptom, "amount", 0) == pytest.approx(
            getattr(real[0].symptom, "amount", 0), abs=4 * MiB
        )
    if id == "USE-107":  # The real one makes two communicators.
        once = exported_sizes(replayed[1])
        assert once + once == exported_sizes(real[1])


@pytest.fixture(scope="module", params=["0.19.0", "0.21.0", "0.25.0", "0.36.0"])
def vllm(request, tmp_path_factory, hip_regress):
    """A version of vLLM, and a folder that has its allocator."""
    folder = tmp_path_factory.mktemp("vllm")
    # pip has unpacked the source by the time that it finds PyTorch missing, and gives up.
    options = (
        "--no-deps",
        "--no-binary=vllm",
        "--no-build-isolation",
        "--no-clean",
        "--ignore-requires-python",
    )
    command = (
        "env",
        f"TMPDIR={folder}",
        sys.executable,
        "-m",
        "pip",
        "download",
        *options,
        f"vllm=={request.param}",
    )
    fetched = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    sources = list(folder.glob("pip-download-*/*/csrc/cumem_allocator.cpp"))
    assert sources, fetched.stderr
    build = 'g++ -shared -fPIC -w -DUSE_ROCM -D__HIP_PLATFORM_AMD__ -I"$ROCM_PATH/include" "$@"'
    build += ' -L"$ROCM_PATH/lib" -lamdhip64'
    given = f"-I{sysconfig.get_path('include')}", sources[0], "-o", folder / "cumem_allocator.so"
    built = hip_regress("exec", "--runtime=7.2.4", "--", "sh", "-c", build, "sh", *given)
    assert built.status == 0, built.stderr
    return request.param, folder


@pytest.mark.parametrize("stack", ["dmabuf"], indirect=True)  # It shares nothing.
def test_vllms_allocator(run, vllm, monkeypatch):
    version, folder = vllm
    copy = Copy(version, {"PYTHONPATH": f"{folder}:{PROGRAMS}"})
    monkeypatch.setitem(SOFTWARE, "vLLM", Software("vLLM", lambda *_: copy))

    def sleep(workers, vram, vllm):
        allocator = Running(workers, "vLLM", Path(__file__).with_name("vllm_allocator.py"), 576 * MiB)
        with under_test():
            allocator.reach("awake")
            with vram.releases(576 * MiB):
                allocator.reach("asleep")
            allocator.finish()

    edition = named_edition(CATALOGUE.get("USE-004"), version)
    (variant,) = edition.variants
    replayed, real = run(edition.replay, variant), run(replace(edition.replay, function=sleep), variant)
    assert_alike(edition, replayed, real)
    assert (real[0].symptom is not None) == (version == "0.21.0")

    def first_steps(calls):
        steps = [
            (call.function, call.arguments.get("size"), len(call.arguments.get("locations", [0])))
            for call in filter(manages_memory, calls)
        ]
        return steps[:16]  # up to the addresses that the sleep reserves again

    assert first_steps(replayed[1]) == first_steps(real[1])
