"""A destroyed interprocess event leaves no file behind.

Each exported event leaves one file in /dev/shm and one in /tmp, after its process has gone. Reports show
7.2 removing the first and no longer making the second; 7.0 or 7.1 may do so too.
"""

from hip_regress import Bug, Leak, Resources, When, Worker
from hip_regress import case_notes, reproducer, under_test
from hip_regress import hipEventDisableTiming, hipEventInterprocess


@reproducer(
    "EVENT-002", no_cuda_reference="CUDA leaves a file too, /dev/shm/cuda.shm.*, even after the destroy"
)
def test_no_file_stays(producer: Worker, resources: Resources) -> None:
    event = producer.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
    producer.hipIpcGetEventHandle(event)
    with under_test():
        producer.hipEventDestroy(event)
        producer.exit()
        resources.expect_no_files()


case_notes(
    test_no_file_stays,
    reports=["https://github.com/ROCm/hip-tests/pull/513"],
    known=[
        Bug(
            Leak("files"),
            title="hipEventDestroy leaves the files of an interprocess event behind",
            trigger=When(
                ["hipIpcGetEventHandle", "hipEventRecord"], made_with={"flags": hipEventInterprocess}
            ),
            fixed_in="7.2",
            cause="IPCEvent::createIpcEventShmemIfNeeded makes a file in /tmp to get a name, and shared "
            "memory named after it. IPCEvent's destructor unlinks neither.",
            where="IPCEvent::~IPCEvent in CLR's hip_event.hpp",
        )
    ],
    workaround="Reuse events, and remove /dev/shm/hip_event* and their namesakes in /tmp between jobs.",
)
