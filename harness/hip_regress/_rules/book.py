"""Every rule. A call breaks only the first that fits it."""

from hip_regress._calls.trigger import Fact
from hip_regress._rules import manuals
from hip_regress._rules.rule import Evidence, rule
from hip_regress._rules.scene import Scene


def _refused(scene: Scene, fact: Fact) -> Evidence | None:
    is_wrong = scene.call.code != 0 and scene.showing(fact)
    return Evidence(f"is called {fact.value}", is_sure=False) if is_wrong else None


@rule("use-after-free", manuals.STREAM_ORDER, bool, Fact.GIVEN_BACK)
def use_after_free(scene: Scene) -> Evidence | None:
    """What was given back must not be used.

    Give it back after its last use.
    """
    return _refused(scene, Fact.GIVEN_BACK)


@rule("unknown-object", manuals.VIRTUAL_MEMORY, bool, Fact.STRAY, only_explains=True)
def unknown_object(scene: Scene) -> Evidence | None:
    """A pointer or a handle must be one that HIP has given to this process.

    Pass the value that HIP returned.
    """
    return _refused(scene, Fact.STRAY)


@rule("out-of-range", manuals.VIRTUAL_MEMORY, bool, Fact.OVERRUN)
def out_of_range(scene: Scene) -> Evidence | None:
    """A range must lie within one buffer, or be mapped throughout.

    Check the offset and the size.
    """
    return _refused(scene, Fact.OVERRUN)


@rule("invalid-value", manuals.VIRTUAL_MEMORY, bool, Fact.IMPOSSIBLE, only_explains=True)
def invalid_value(scene: Scene) -> Evidence | None:
    """Flags, sizes and devices must be ones that the function takes.

    Correct the argument.
    """
    return _refused(scene, Fact.IMPOSSIBLE)


@rule("no-room", manuals.STREAM_ORDER, bool, Fact.NO_ROOM, only_explains=True)
def no_room(scene: Scene) -> Evidence | None:
    """An allocation must fit within its pool's limit and the GPU's memory.

    Free memory first, or ask for less.
    """
    return _refused(scene, Fact.NO_ROOM)


RULES = (use_after_free, unknown_object, out_of_range, invalid_value, no_room)
