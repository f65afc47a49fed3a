"""A program that is run on workers, or printed as a case and run, gives its case's verdict."""

from dataclasses import replace

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.steps import program_of
from hip_regress._catalogue.variants import Variant
from hip_regress._devices.choice import DeviceOptions
from hip_regress._export.python import python_case
from hip_regress._program.interpreter import as_case
from hip_regress._session.stack import StackOptions, open_stack
from hip_regress._session.variant import VariantRunner, body_of

PRIVATE = """
    @reproducer("ACME-001")
    def test_every_kind_of_step(producer, workers, resources):
        buffer, stream = producer.hipMalloc(2 * MiB), producer.hipStreamCreate()
        producer.write(buffer, MiB, Ramp(producer.hipGetDeviceCount() + 6))
        consumer = workers.spawn("consumer", env={"HANDLE": producer.hipIpcGetMemHandle(buffer).hex()})
        mapping = consumer.hipIpcOpenMemHandle(consumer.handle_from_environment("HANDLE"))
        consumer.expect_bytes(mapping, MiB, Ramp(7))
        consumer.hipIpcCloseMemHandle(mapping)
        gate = producer.hold(stream)
        with fails_with(hipErrorNotReady):
            producer.hipStreamQuery(stream)
        producer.release(gate)
        host = producer.host_buffer(8)
        producer.repeat(lambda gpu: gpu.host_fill(host, 8, 1), times=2)
        producer.fork(lambda gpu, byte: gpu.host_expect(host, 8, byte), 1)

        def number_bytes(gpu, rounds):
            for number in rounds:
                gpu.host_fill(host + number, 1, number * 2)

        with resources.returns(producer, "descriptors"):
            producer.race(number_bytes, threads=2, rounds=8)
        with under_test():
            for number in rounds(8):
                producer.host_expect(host + number, 1, number % 7 * 2, what="the last byte")
"""


@pytest.fixture(scope="module")
def runner(write_cases):
    with open_stack(StackOptions(DeviceOptions("virtual"), "6.1.0")) as stack:
        yield VariantRunner(stack, Catalogue([write_cases(PRIVATE)]))


@pytest.mark.parametrize(
    ("id", "variant", "outcome", "symptom"),
    [
        ("IPC-001", 0, "known-bug", "still held"),
        ("VMM-006", -1, "passed", "None"),
        ("VMM-001", 0, "known-bug", "hipMemCreate gives error 801"),
        ("ACME-001", 0, "regression", "the last byte: got 0x0e at offset 0, expected 0x00"),
    ],
)
def test_a_program_gives_its_cases_verdict(runner, id, variant, outcome, symptom):
    entry = runner.catalogue.get(id)
    variant = entry.variants[variant]
    interpreted = body_of(replace(entry, function=as_case(program_of(entry, variant))), Variant())
    own, programs = (runner.run(entry, variant, body).result for body in (None, interpreted))
    assert (own.outcome, own.symptom) == (programs.outcome, programs.symptom)
    assert (programs.outcome, symptom in str(programs.symptom)) == (outcome, True), programs


def test_run_takes_a_printed_case_as_it_is(runner, hip_regress, tmp_path):
    entry = runner.catalogue.get("ACME-001")
    (tmp_path / "test_printed.py").write_text(
        python_case(program_of(entry, Variant()), "ACME-002", "Printed")
    )
    result = hip_regress("run", "ACME-002", "--cases", tmp_path, "--runtime", "6.1.0").results["ACME-002"]
    assert (result["title"], result["variants"][0]["symptom"]["what"]) == ("Printed", "the last byte")
