"""A bug that stops other cases excuses only the failures that it can have caused."""

import pytest

from hip_regress import Bug, Crash, Error, Hang, Leak, Wrong
from hip_regress._errors import UsageError

CASES = """
    REFUSED = Error("hipIpcOpenMemHandle", 999)

    @reproducer("ACME-001", known=[
        Bug(REFUSED, blocks=[REFUSED], blocks_from_size=8 * MiB),
        Bug(Crash("exit"), blocks=[Crash("exit")], blocks_after="hipIpcGetEventHandle"),
        Bug(Leak(), driver="mainline", blocks=[Error("hipFree", 1)]),
    ])
    @variants(size=[control(8 * MiB)])
    def test_blocker(producer, consumer, size):
        consumer.hipIpcOpenMemHandle(producer.hipIpcGetMemHandle(producer.hipMalloc(size)))

    @reproducer("ACME-002")
    @variants(shared=[0, 1])
    def test_size(producer, consumer, shared):
        handles = [producer.hipIpcGetMemHandle(producer.hipMalloc(size)) for size in (8 * MiB, 4 * MiB)]
        consumer.hipIpcOpenMemHandle(handles[shared])

    @reproducer("ACME-003")
    @variants(exporter=["dies", "lives"])
    def test_earlier_call(workers, exporter):
        both = {name: workers.spawn(name) for name in ("dies", "lives")}
        event = both[exporter].hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
        both[exporter].hipIpcGetEventHandle(event)

    @reproducer("ACME-004")
    def test_other_driver(worker):
        worker.hipFree(1)
"""
PLANT = """
    import atexit, os
    if WORKER == "dies":
        atexit.register(os.abort)
    def hipIpcOpenMemHandle(real, *arguments):
        return 999
"""


def test_a_blocker_covers_other_cases_as_narrowly_as_it_says(hip_regress, write_cases):
    run = hip_regress("run", "ACME", "--device", "virtual", "--cases", write_cases(CASES), plant=PLANT)
    assert {id: [variant["outcome"] for variant in case["variants"]] for id, case in run.results.items()} == {
        "ACME-001": ["regression"],
        "ACME-002": ["unsupported", "regression"],
        "ACME-003": ["unsupported", "regression"],
        "ACME-004": ["regression"],
    }
    assert run.results["ACME-002"]["variants"][0]["note"].startswith("blocked by ACME-001")


@pytest.mark.parametrize(
    "symptom", [Error(), Error("hipFree"), Error(code=1), Hang(), Crash(), Leak(), Wrong("x")]
)
def test_a_blocker_is_no_wildcard(symptom):
    with pytest.raises(UsageError, match="blocked_by"):
        Bug(Leak(), blocks=[symptom])


@pytest.mark.parametrize(
    "keywords",
    [
        {"blocks_after": "hipFree"},
        {"blocks": [Hang("hipFree")], "blocks_after": "hipFre"},
        {"blocks": [Hang("hipFree")], "blocks_from_size": "2 GiB"},
        {"target": "mi300x"},
        {"build": "debug"},
        {"checked_to": "7.2", "fixed_in": "7.14"},
        {"checked_to": "6.1", "since": "7.2"},
    ],
)
def test_a_keyword_that_could_never_hold_is_refused(keywords):
    with pytest.raises(UsageError):
        Bug(Leak(), **keywords)
