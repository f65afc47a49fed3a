"""Writes recorded calls as the steps of a case. None of the program's names, code or data goes into them."""

import contextlib
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from hip_regress._blame.lineage import Linked
from hip_regress._calls.call import BY_VALUE
from hip_regress._calls.constants import LocationType
from hip_regress._calls.description import In, Operation, Out, Struct
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import PER_THREAD, family_of, function_named
from hip_regress._calls.program import Function, Process, Program, Result, Step
from hip_regress._program.vocabulary import ENDINGS, described, outputs_of
from hip_regress._units import MiB

_MOST_COPIED = MiB  # by a copy or a fill that only leads to the failure
_MOST_POINTERS = 4  # of a kernel's
_THREADS_OWN_STREAM = 2
_NOT_ARGUMENTS = (BY_VALUE, "count", "pointers", "read_only")
# A question that was answered with "done" is a wait, since the replay may ask it sooner.
_AS_WAITS = {"hipStreamQuery": "hipStreamSynchronize", "hipEventQuery": "hipEventSynchronize"}
_LEFT_OUT = ("hipInit", "hipSetDevice", "hipCtxDestroy")
# No rule judges the shape of rows or of graphs, so a true replay could blame ROCm for the program's mistake.
_STAND_INS = {"hipMallocPitch": "hipMalloc", "hipMemset2DAsync": "hipMemsetAsync", "hipGraphExecUpdate": ""}


class NoReplayError(Exception):
    """Says why a call cannot be replayed."""


def translate(
    calls: Sequence[Linked], failing: int | None, visible: Mapping[str, str], takes_fd_by_value: bool
) -> Program:
    """The call numbered `failing` is the step under test. Each step's location is its call's number.

    `visible` has HIP_VISIBLE_DEVICES for the processes that see other GPUs than a worker does.
    """
    translator = _Translator(calls, visible, takes_fd_by_value)
    for call in calls:
        if call.serial == failing:
            translator.add_failing(call)
            break
        with contextlib.suppress(NoReplayError):  # The replay goes on without it.
            translator.add(call)
    return Program((*translator.spawns.values(), *translator.steps))


class _Translator:
    def __init__(self, calls: Sequence[Linked], visible: Mapping[str, str], takes_fd_by_value: bool) -> None:
        self.spawns: dict[str, Step] = {}
        self.steps: list[Step] = []
        self._visible, self._takes_fd_by_value = visible, takes_fd_by_value
        self._results: dict[tuple[int, str], Result] = {}
        self._numbers = count()
        self._last, self._gates = calls[-1], set(calls[-1].gates)
        self._receivers = {
            call.sources["message"].serial: call
            for call in calls
            if call.function == "receive" and "message" in call.sources
        }
        self._parents = {call.arguments["child"]: call.process for call in calls if call.function == "fork"}
        self._devices: dict[str, int] = {}
        self._host_buffers: dict[tuple[str, int], Result] = {}
        self._last_nodes: dict[Result, Result] = {}  # by graph
        self._call, self._is_failing = calls[0], False

    def add(self, call: Linked) -> None:
        self._call, function = call, function_named(call.function)
        if call.serial in self._gates:
            self._step("hold", self._stream())
        elif call.code != 0:
            if function.allocates and call.code and call is self._last:  # It may have kept what it took.
                self._within("fails_with", self._described(call.function), call.code)
        elif call.function in ENDINGS and call.process in self.spawns:
            self._step(call.function)
        elif call.function == "close":
            self._step("close", self._given("fd"))
        elif call.function == "send" and (receiver := self._receivers.get(call.serial)):
            sent = self._step("send_descriptor", self._given("fd"), Process(self._worker(receiver.process)))
            self._results[receiver.serial, "fd"] = sent.results[0]
        elif function.family == "hipModuleLaunchKernel":
            self._stand_in_for_kernel()
        elif call.function in _AS_WAITS:
            self._described(_AS_WAITS[call.function])
        elif not (Verb.TELLS in function.verbs or Verb.CALLS_BACK in function.verbs):
            self._described(call.function)

    def add_failing(self, call: Linked) -> None:
        self._call, self._is_failing = call, True
        if call.function == "read":
            self._add_read()
        elif call.function == "exit":
            self._within("under_test", self._step("exit"))
        else:
            self._within("under_test", self._described(call.function))

    def _add_read(self) -> None:
        reader, address = self._call.process, self._given("pointer")
        self._call = self._call._replace(process=self._parents.get(reader, reader))
        filling, reading = self._step("host_fill", address, 1, 0), self._step("host_expect", address, 1, 0)
        if reader in self._parents:
            self.steps.pop()
            reading = self._step("fork", Function((reading,), "read"))
        self.steps[-2:] = [Step(None, "under_test", body=(filling, reading))]

    def _stand_in_for_kernel(self) -> None:
        """A fill is work on the same stream that touches the same memory."""
        call = self._call
        for place, pointer in enumerate(call.arguments.get("pointers", ())[:_MOST_POINTERS]):
            if f"pointers.{place}" in call.sources and pointer not in call.arguments.get("read_only", ()):
                self._step("hipMemsetAsync", self._given(f"pointers.{place}"), 0, 1, self._stream())

    def _described(self, name: str) -> Step:
        call = self._call
        operation = self._operation(name)
        if self._is_failing and (strange := self._strange_arguments()):
            raise NoReplayError(f"a worker cannot pass {call.function} that {strange[0]!r}")
        nulls = [
            (parameter.name, 0)
            for parameter in operation.parameters
            if isinstance(parameter, Out | Struct) and parameter.nullable
            if call.arguments.get(parameter.name) == 0
        ]
        resolved = next(
            (other for other in function_named(name).operations if nulls and other.nulls == (nulls[0][0],)),
            operation,
        )
        values = [(given, self._value(given)) for given in resolved.inputs]
        arguments = [value for given, value in values if given.default is None]
        keywords = [(given.name, value) for given, value in values if given.default not in (None, value)]
        step = self._step(operation.name, *arguments, **dict(keywords + nulls[:1]))
        made = dict(zip((output.name for output in resolved.outputs), step.results, strict=True))
        if operation.function == "hipHostRegister":
            made["pointer"] = arguments[0]
        if "node" in made and "dependencies" in function_named(name).inputs:
            self._last_nodes[arguments[0]] = made["node"]
        self._results |= {(call.serial, output): result for output, result in made.items()}
        return step

    def _operation(self, name: str) -> Operation:
        """The worker's method for that function, or else for one that is like it."""
        given, is_by_value = self._call.arguments, self._call.arguments.get(BY_VALUE)
        if len(given.get("locations", ())) > 1 and LocationType.hipMemLocationTypeHost in given["locations"]:
            name += "ForLocations"
        elif len(given.get("devices", ())) > 1:
            name += "ForDevices"
        elif name == "hipMemImportFromShareableHandle" and is_by_value != self._takes_fd_by_value:
            name += "ByValue" if is_by_value else "ByAddress"
        name = _STAND_INS.get(name.removesuffix(PER_THREAD), name)
        found = described(name.removesuffix(PER_THREAD)) or described(family_of(name))
        if found is None or (name in _LEFT_OUT and not self._is_failing):
            raise NoReplayError(f"a worker cannot call {self._call.function} in that way")
        return found

    def _strange_arguments(self) -> list[str]:
        """Those that the description fixes, and that the program passed otherwise."""
        function = function_named(self._call.function)
        parameters = (parameter for operation in function.operations for parameter in operation.parameters)
        nullable = {part.name for part in parameters if isinstance(part, Out | Struct) and part.nullable}
        known = {*function.inputs, *nullable, *_NOT_ARGUMENTS}
        if (
            function.allocates
            and self._call.arguments.get("location") != LocationType.hipMemLocationTypeDevice
        ):
            known.discard("location")
        return sorted(self._call.arguments.keys() - known)

    def _value(self, given: In) -> Any:
        call, name = self._call, given.name
        if name == "stream":
            return self._stream()
        if name == "dependencies":  # One chain keeps any order, whichever nodes are left out.
            return tuple(filter(None, [self._last_nodes.get(self._given("graph"))]))
        if name == "size":
            return self._size()
        if name == "byte":
            return 0
        if name == "address":
            return self._given(name) if name in call.sources else 0
        if name in call.sources and not (call.function == "hipHostRegister" and name == "pointer"):
            return self._given(name)
        if call.arguments.get(name) and (
            name in ("source", "destination") or call.function == "hipHostRegister"
        ):
            return self._host_buffer()
        if call.arguments.get(name) and (given.kind.is_handle or name == "fd"):
            raise NoReplayError(f"no call that was seen has given {call.function} its {name}")
        if (value := call.arguments.get(name, given.default)) is None:
            raise NoReplayError(f"the {name} of {call.function} is not known")
        return value

    def _given(self, name: str) -> Any:
        source = self._call.sources.get(name)
        if source is None or (result := self._results.get((source.serial, source.result))) is None:
            raise NoReplayError(f"the call that gave {self._call.function} its {name} cannot be replayed")
        return result + source.offset if source.offset else result

    def _stream(self) -> Any:
        value = self._call.arguments.get("stream", 0)
        if value > _THREADS_OWN_STREAM:
            return self._given("stream")
        is_own = value == _THREADS_OWN_STREAM or (value == 0 and self._call.function.endswith(PER_THREAD))
        return _THREADS_OWN_STREAM if is_own else 0

    def _size(self) -> int:
        call = self._call
        size: int = call.arguments.get("size", call.size or 1)
        only_touches = function_named(call.function).verbs & {Verb.READS, Verb.WRITES}
        return min(size, _MOST_COPIED) if only_touches and not self._is_failing else size

    def _host_buffer(self) -> Result:
        key = self._call.process, self._size()
        if key not in self._host_buffers or self._call.function == "hipHostRegister":
            (buffer,) = self._step("host_buffer", self._size()).results
            if self._call.function == "hipHostRegister":
                return buffer
            self._host_buffers[key] = buffer
        return self._host_buffers[key]

    def _worker(self, process: str) -> str:
        if process not in self.spawns:
            variables = (("HIP_VISIBLE_DEVICES", self._visible[process]),) if process in self._visible else ()
            self.spawns[process] = Step(process, "spawn", keywords=variables)
        return process

    def _step(self, operation: str, /, *arguments: Any, **keywords: Any) -> Step:
        """All of a process's threads become one, which has the device of whichever made the call."""
        call = self._call
        process, location = self._worker(call.process), str(call.serial)
        if operation.startswith("hip") and call.device != self._devices.get(process, 0):
            self._devices[process] = call.device
            self.steps.append(Step(process, "hipSetDevice", (call.device,), location=location))
        results = tuple(
            Result(next(self._numbers), output.type) for output in outputs_of(operation, arguments, keywords)
        )
        self.steps.append(
            Step(process, operation, arguments, tuple(keywords.items()), results, None, location)
        )
        return self.steps[-1]

    def _within(self, block: str, step: Step, *arguments: Any) -> None:
        self.steps[-1] = Step(None, block, arguments, body=(step,))
