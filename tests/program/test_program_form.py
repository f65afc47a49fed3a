"""A program is the same whether it is recorded, built by hand or printed as Python and recorded again."""

import gc
import inspect
import pickle
import posixpath
import re
import subprocess
import sys
from enum import IntEnum
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hip_regress import NULL, MiB, Resources, Vram, Worker, expect, fails_with, rounds, under_test
from hip_regress._calls.program import Expression, Operator, Program, Result, Step
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import entry_of
from hip_regress._catalogue.steps import program_of
from hip_regress._export.python import python_case, python_steps
from hip_regress._program import vocabulary
from hip_regress._program.builder import Builder, InvalidProgramError
from hip_regress._program.recorder import NoProgramError, record

pytestmark = pytest.mark.quick


def reread(program, path, text="A printed case", **needs):
    """The entry of `program` printed as a case."""
    path.write_text(python_case(program, "ACME-001", text, **needs))
    names = {"__name__": "printed"}
    exec(compile(path.read_text(), path, "exec"), names)
    return entry_of(names["test_acme_001"])


def test_every_variant_is_the_same_after_being_printed_as_python(tmp_path):
    without_program = set()
    for entry in Catalogue():
        for number, variant in enumerate(entry.variants):
            try:
                program = program_of(entry, variant)
            except NoProgramError:
                without_program.add(entry.id)
                continue
            printed = reread(program, tmp_path / f"{entry.id}-{number}.py")
            assert record(printed.function) == program, (entry.id, variant.name)
    assert without_program == {"IPC-017", "IPC-025", "IPC-026", "IPC-027", "IPC-031"}


def test_a_program_is_plain_data():
    buffer = Result(0, "Pointer")
    steps = (
        Step("worker", "spawn"),
        Step("worker", "hipMalloc", (MiB,), results=(buffer,)),
        Step(None, "under_test", body=(Step("worker", "hipFree", (buffer + 8,)),)),
    )

    def case(worker):
        allocated = worker.hipMalloc(MiB)
        with under_test():
            worker.hipFree(allocated + 8)

    assert {record(case), pickle.loads(pickle.dumps(record(case)))} == {Program(steps)}


def test_the_builder_refuses_what_could_not_run():
    with Builder() as build:
        worker = build.spawn("worker")
        with fails_with():
            lost = worker.hipMalloc(1)
        with pytest.raises(InvalidProgramError, match="keeps a value beyond"):
            worker.hipFree(lost)
        with pytest.raises(TypeError, match="lacks its argument 'size'"):
            worker.hipMalloc()


expressions = st.recursive(
    st.sampled_from([Result(0), Result(1)]),
    lambda inner: (
        st.builds(
            Expression,
            inner,
            st.sampled_from(Operator),
            inner | st.sampled_from([-3, 2, MiB, 3 * MiB, 2**64 - 1]),
        )
        | st.builds(
            Expression, st.sampled_from([-3, 2, 3 * MiB]), st.sampled_from(list(Operator)[:10]), inner
        )
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(expression=expressions)
def test_an_expression_keeps_its_brackets(tmp_path_factory, expression):
    with Builder() as build:
        build.spawn("worker").hipMemGetInfo()
        expect("value", expression, equals=1)
    assert (
        record(reread(build.program, tmp_path_factory.mktemp("case") / "case.py").function) == build.program
    )


def test_users_text_and_names_stay_data(tmp_path):
    text = 'a \'quote\' """ \\ \0 \u202e é\n\nimport os \\'

    class Own(IntEnum):
        SIZE = 7

    def case(workers):
        expect, MiB = workers.spawn(text, env={text: text}), workers.spawn("for")
        rounds = expect.hipMalloc(Own.SIZE)
        MiB.launch(MiB.load_kernel(text, Path(text)), 1, 1, rounds + Own.SIZE, stream=NULL)

    program = record(case)
    printed = reread(program, tmp_path / "case.py", text, harmful=text)
    assert record(printed.function) == program
    assert (printed.function.__globals__["__doc__"].strip(), printed.harmful) == (text, text)


def test_a_thread_may_have_a_loop_of_its_own(tmp_path):
    def thread(gpu, laps):
        for _ in laps:
            for _ in rounds(2):
                gpu.hipGetDevice()

    program = record(lambda worker: worker.race(thread, lambda gpu, _: None, rounds=2048))
    assert record(reread(program, tmp_path / "case.py").function) == program
    assert python_steps(program)[-1] == "worker.race(thread, body, rounds=2048)"


def test_each_method_that_gives_a_value_has_it_named():
    for name in filter(vocabulary.method_of, set(dir(Worker)) - {"fork"}):  # which gives its function's
        returned = inspect.signature(getattr(Worker, name), eval_str=True).return_annotation
        gives = returned is not None and not vocabulary.is_block(name)
        assert gives == (name in vocabulary._OUTPUTS), name


@pytest.mark.parametrize(("name", "real"), [("vram", Vram), ("resources", Resources)])
def test_a_fixture_is_recorded_with_its_own_parameters(name, real):
    def parameters(owner):
        methods = inspect.getmembers(owner, inspect.isfunction)
        found = {
            name: inspect.signature(method).parameters.values() for name, method in methods if name[0] != "_"
        }
        return {
            name: [(parameter.name, parameter.kind, parameter.default) for parameter in found[name]]
            for name in found
        }

    assert parameters(vocabulary.FIXTURES[name]) == parameters(real)


def test_the_pages_example():
    page = (Path(__file__).parents[2] / "docs/maintainers/methods.md").read_text()
    building, printed = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {}
    exec(building, names)
    assert names["source"] == printed


def test_a_worker_starts_without_the_form():
    script = "import sys, hip_regress._worker.server; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "hip_regress._calls.api" in loaded
    assert not [name for name in loaded if name.startswith("hip_regress") and "program" in name]


def test_a_collection_of_garbage_does_not_disturb_a_recording(monkeypatch):
    entry, noticed, thresholds = Catalogue().get("IPC-001"), [], gc.get_threshold()
    expected = program_of(entry, entry.variants[0])
    monkeypatch.setattr(sys, "unraisablehook", noticed.append)
    gc.callbacks.append(posixpath.join)  # Any library's Python would do. Its own complaint is a TypeError.
    gc.set_threshold(1)
    try:
        recorded = program_of(entry, entry.variants[0])
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(posixpath.join)
    assert recorded == expected and gc.isenabled()
    assert {complaint.exc_type for complaint in noticed} == {TypeError}
