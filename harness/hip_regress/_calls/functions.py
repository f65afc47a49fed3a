"""All that the descriptions say of one C function, under any of its names."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from hip_regress._calls import hip  # noqa: F401  (its operations register themselves)
from hip_regress._calls.description import OPERATIONS, In, Kind, Operation, Out
from hip_regress._calls.effects import DEVICE_MEMORY, Effects, Verb
from hip_regress._calls.other_calls import OTHER_CALLS

PER_THREAD = (
    "_spt"  # a program that is built for a default stream in each thread calls twins with this suffix
)


@dataclass(frozen=True, eq=False)
class CFunction:
    family: str  # one name for all the functions that do the same
    effects: Effects = ()
    operations: list[Operation] = field(default_factory=list)  # none if it is not described

    @cached_property
    def verbs(self) -> frozenset[Verb]:
        return frozenset(effect.verb for effect in self.effects)

    @cached_property
    def inputs(self) -> dict[str, In]:
        return {given.name: given for operation in self.operations[::-1] for given in operation.inputs}

    @cached_property
    def outputs(self) -> dict[str, Out]:
        return {result.name: result for operation in self.operations for result in operation.outputs}

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return {name: value.kind for values in (self.outputs, self.inputs) for name, value in values.items()}

    @cached_property
    def subjects(self) -> tuple[str, ...]:
        """The arguments that name what it is about. A stream is one only where nothing else is."""
        acted_on = [effect.subject for effect in self.effects if effect.subject in self.inputs]
        handles = [name for name, given in self.inputs.items() if given.kind.is_handle and name != "address"]
        named = dict.fromkeys([*acted_on, *handles])
        return tuple(name for name in named if name != "stream" or len(named) == 1)

    @cached_property
    def touches(self) -> tuple[tuple[Verb, str], ...]:
        """The arguments at which it reads or writes."""
        touching = (effect for effect in self.effects if effect.verb in (Verb.READS, Verb.WRITES))
        return tuple((effect.verb, effect.subject) for effect in touching)

    @cached_property
    def allocates(self) -> bool:
        return any(effect.sort in DEVICE_MEMORY for effect in self.effects)

    @property
    def patience(self) -> float:
        return self.operations[0].patience if self.operations else 0


def function_named(name: str) -> CFunction:
    return FUNCTIONS.get(name) or CFunction(name)


def family_of(name: str) -> str:
    return function_named(name).family


def is_gpu_call(name: str | None) -> bool:
    return bool(name and name.startswith(("hip", "hsa_")))


def _functions() -> dict[str, CFunction]:
    by_name: dict[str, list[Operation]] = {}
    for operation in (*OPERATIONS, *OTHER_CALLS):
        for name in (operation.function, *operation.aliases):
            by_name.setdefault(name, []).append(operation)

    def described(name: str) -> CFunction:
        first = by_name[name][0]
        model = described(first.like) if first.like else CFunction(first.function)
        return replace(model, effects=first.effects or model.effects, operations=by_name[name])

    found = {name: described(name) for name in by_name}
    on_streams = (name for name, function in found.items() if _takes_a_stream(function))
    return found | {name + PER_THREAD: found[name] for name in on_streams}


def _takes_a_stream(function: CFunction) -> bool:
    return "stream" in function.inputs or Verb.QUEUES in function.verbs


FUNCTIONS = _functions()
