"""Which failed calls a program has handled, on made-up calls."""

import pytest

from hip_regress._calls.call import Call
from hip_regress._calls.origin import Origin
from hip_regress._diagnose.setbacks import Setbacks


def fatal(script, failed=("main",), has_command_failed=True, is_explained=False):
    """A word is a function, with `=CODE` if it fails. `@TEST` and `#THREAD` hold for those that follow."""
    setbacks, test, thread = Setbacks(), None, 0
    for word in script.split():
        function, _, code = word.partition("=")
        if word[0] == "@":
            test = word
        elif word[0] == "#":
            thread = int(word[1:])
        else:
            setbacks.add(Call(function, "main", thread, code=int(code or 0), origin=Origin(test)))
    return " ".join(call.function for call in setbacks.judge(failed, has_command_failed, is_explained)[0])


@pytest.mark.parametrize(
    ("script", "blamed"),
    [
        ("hipMemMap=1 hipDeviceSynchronize hipFreeAsync hipMemRelease", "hipMemMap"),
        ("hipFree=1 hipFree", "hipFree"),
        ("hipMalloc=2 hipMalloc hipFree", ""),
        ("hipMalloc=2 hipMalloc hipMalloc=2", "hipMalloc"),
        ("hipSetDevice=101 hipSetDevice hipMalloc", ""),
        ("hipIpcOpenMemHandle=1 hipMemcpy hipMemMap=1 hipMemUnmap=1", "hipMemMap hipMemUnmap"),
        ("hipIpcOpenMemHandle=1 hipMemcpy hipMemMap=1 hipMemset", "hipMemMap"),
        ("hipMalloc=2 #1 hipMalloc", "hipMalloc"),
        ("@a hipMalloc=2 @b hipMalloc=2 hipMalloc @c hipMemMap=1 @d hipMemMap", "hipMalloc hipMemMap"),
        ("hipPointerGetAttributes=1 hipStreamQuery=600", ""),
    ],
)
def test_a_process_has_failed_of_what_it_never_got_over(script, blamed):
    assert fatal(script) == blamed


def test_a_program_that_ends_well_has_handled_all_but_a_fault_of_the_gpu():
    assert fatal("hipMalloc=2", failed=(), has_command_failed=False) == ""
    assert fatal("hipMemcpy=700 hipFree=700", failed=(), has_command_failed=False) == "hipMemcpy"


def test_a_child_may_fail_alone_or_leave_that_to_its_parent():
    assert fatal("hipMalloc=2", has_command_failed=False) == "hipMalloc"
    assert fatal("hipMalloc=2", failed=()) == "hipMalloc"


def test_a_crash_explains_the_end_of_a_process_that_had_gone_on():
    assert fatal("hipMemMap=1 hipMemset", is_explained=True) == ""
    assert fatal("hipMemMap=1", is_explained=True) == "hipMemMap"


def test_many_handled_failures_do_not_push_out_one_that_was_not():
    handled = " ".join(f"@{test} hipMalloc=2 hipMalloc" for test in range(3000))
    assert fatal(f"hipMemMap=1 {handled}") == "hipMemMap"
