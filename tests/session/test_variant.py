import json
import subprocess
import sys

CASES = """
    import sys

    @reproducer("ACME-001", known=[Bug(Error("hipFree"), variant="1")])
    @variants(pointer=[control(0), 1, 2])
    def test_free(worker, pointer):
        with under_test():
            worker.hipFree(pointer)

    @reproducer("ACME-002")
    def test_every_fixture(producer, consumer, workers, vram, resources):
        assert len({producer.pid, consumer.pid, workers.spawn("third").pid}) == 3

    @reproducer("ACME-003")
    def test_exits(worker):
        sys.exit(0)

    @reproducer("ACME-004")
    def test_wants_pytest(tmp_path): ...

    @reproducer("ACME-005", ipc_mode="dmabuf")
    def test_other_mode(worker): ...

    @reproducer("ACME-006")
    def test_generator(worker):
        worker.hipFree(1)
        yield
"""
PROGRAM = """
import json, pathlib, sys
sys.modules["pytest"] = sys.modules["_pytest"] = None
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._session.stack import StackOptions, open_stack
from hip_regress._session.variant import VariantRunner

catalogue = Catalogue([pathlib.Path(sys.argv[1])])
with open_stack(StackOptions(runtime="6.1.0")) as stack:
    runner = VariantRunner(stack, catalogue)
    private = [entry for entry in catalogue if entry.group == "ACME"]
    runs = [runner.run(entry, variant) for entry in private for variant in entry.variants]
print(json.dumps([(run.result.outcome, run.evidence and run.evidence["location"]) for run in runs]))
"""


def test_a_variant_runs_to_its_result_where_pytest_cannot_be_imported(write_cases):
    command = [sys.executable, "-c", PROGRAM, write_cases(CASES)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=200)
    outcomes, locations = zip(*json.loads(done.stdout), strict=True)
    assert outcomes == (
        "passed",
        "known-bug",
        "regression",
        "passed",
        "error",
        "error",
        "unsupported",
        "error",
    )
    assert locations[2] == "test_private.py:9: worker.hipFree(pointer)"
