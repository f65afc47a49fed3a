"""A long program is sent in stretches, and must give what it gives call by call."""

import pytest

from hip_regress import MiB, expect, fails_with, rounds
from hip_regress._blame import trial
from hip_regress._program.builder import Builder

pytestmark = pytest.mark.slow


def wrong_bytes(producer, consumer, buffer, mapping):
    consumer.expect_bytes(mapping, 64, 9)


def wrong_value(producer, consumer, buffer, mapping):
    expect("the device", consumer.hipGetDevice(), equals=1)


def missing_error(producer, consumer, buffer, mapping):
    with fails_with():
        consumer.hipGetDevice()


def crash(producer, consumer, buffer, mapping):
    consumer.host_fill(8, 64, 1)


def changing_values(producer, consumer, buffer, mapping):
    for number in rounds(3):
        producer.write(buffer, 64, number)
        consumer.expect_bytes(mapping, 64, number)


@pytest.mark.parametrize("middle", [wrong_bytes, wrong_value, missing_error, crash, changing_values])
def test_stretches_give_the_same_symptom_at_the_same_step(testbed, monkeypatch, middle):
    with Builder() as build:
        producer, consumer = build.spawn("producer"), build.spawn("consumer")
        build.location, buffer = "1", producer.hipMalloc(64 * MiB)
        for _ in rounds(5):
            producer.write(buffer, 64, 7)
        mapping = consumer.hipIpcOpenMemHandle(producer.hipIpcGetMemHandle(buffer))
        build.location = "2"
        middle(producer, consumer, buffer, mapping)
        build.location = "3"
        consumer.hipIpcCloseMemHandle(mapping)
    singly = trial.try_out(testbed, build.program, 1)
    monkeypatch.setattr(trial, "_SHORT", 0)
    together = trial.try_out(testbed, build.program, 1)
    assert together.serial == singly.serial == (3 if middle is changing_values else 2)
    assert together.has_passed == singly.has_passed == (middle is changing_values)
    assert together.has_passed or type(together.symptom) is type(singly.symptom)
    assert singly.calls - (not singly.has_passed) <= together.calls <= singly.calls
    asking = {step.operation for step, _ in together.requests}
    assert "hipIpcGetMemHandle" in asking and "hipGetDevice" not in asking
