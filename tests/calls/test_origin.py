from pathlib import Path

from hip_regress._calls.call import Call
from hip_regress._calls.origin import Origin, Place


def test_lines_are_looked_up_once_and_only_when_asked_for():
    asked = []
    inner, outer = Place("kv.py:37", Path("/src/kv.py"), 37), Place("main")
    origin = Origin("test_kv.py::test_share", lambda: asked.append(1) or [inner, outer])
    assert origin in {origin}
    assert not asked
    assert (origin.where, origin.path, origin.line, origin.callers) == (*inner, (outer,))
    assert asked == [1]


def test_a_call_that_was_not_followed_comes_from_nowhere():
    origin = Call("hipFree").origin
    assert (origin.test, origin.where, origin.path, origin.line, origin.callers) == (*[None] * 4, ())
