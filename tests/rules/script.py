"""Writes down the calls of a made-up program, as a watched one would give them."""

from contextlib import contextmanager
from copy import copy
from functools import cache
from itertools import count
from types import SimpleNamespace

from hip_regress import GiB, MiB
from hip_regress._calls.call import Call
from hip_regress._calls.functions import function_named
from hip_regress._calls.origin import NOWHERE, Origin, Place
from hip_regress._matching.history import History
from hip_regress._state.moment import Visibility

WHOLE = Visibility(True, True, 64 * GiB, 2)
SIZE = 2 * MiB
_IN_ORDER = {"hipMemcpy": ("destination", "source", "size"), "hipMemMap": ("pointer", "size", "handle")}
_IN_ORDER["hipMemcpyAsync"] = (*_IN_ORDER["hipMemcpy"], "stream")
_IN_ORDER["hipMemsetAsync"] = ("pointer", "size", "stream")


@cache
def origin(test, *lines):
    return Origin(test, lambda: [Place(f"kv.py:{line}", None, line) for line in lines])


class Script:
    """Any function is a method. It returns a new value for its first result, unless `gives` is one."""

    def __init__(self):
        self.calls, self.name, self.thread = [], "owner", 1
        self._shared = SimpleNamespace(values=count(1), origin=NOWHERE)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        function = function_named(name)

        def call(*given, code=0, gives=None, **named):
            arguments = dict(zip(_IN_ORDER.get(name, function.inputs), given, strict=False)) | named
            result = next((effect.result for effect in function.effects if effect.result), None)
            value = gives or self.address()
            results = {result: value} if result and code == 0 else {}
            made = Call(name, self.name, self.thread, arguments, results, code, origin=self._shared.origin)
            self.calls.append(made)
            return value

        return call

    def other(self, name="peer", thread=1):
        other = copy(self)
        other.name, other.thread = name, thread
        return other

    @contextmanager
    def at(self, *lines, test=None):
        self._shared.origin = origin(test, *lines)
        yield
        self._shared.origin = NOWHERE

    def address(self):
        return next(self._shared.values) << 40

    def stream(self, blocking=False):
        return self.hipStreamCreateWithFlags(0 if blocking else 1)

    def event(self, stream, flags=0):
        event = self.hipEventCreateWithFlags(flags)
        self.hipEventRecord(event, stream)
        return event

    def fill(self, pointer, stream=0, size=SIZE, code=0):
        self.hipMemsetAsync(pointer, size, stream, code=code)

    def kernel(self, *pointers, stream=0):
        self.hipLaunchKernel(stream=stream, pointers=pointers)

    def mapping(self, address=None, flags=3, size=SIZE):
        address = address or self.hipMemAddressReserve(size)
        handle = self.hipMemCreate(size)
        self.hipMemMap(address, size, handle)
        self.hipMemRelease(handle)
        if flags:
            self.hipMemSetAccess(address, size, flags=flags, device=0)
        return address

    def graph(self, stream, body, flags=0):
        self.hipStreamBeginCapture(stream, 0)
        made = body()
        return self.hipGraphInstantiateWithFlags(self.hipStreamEndCapture(stream), flags), made

    def judge(self, view=WHOLE):
        return History.of(self.calls, (), view).breaches

    def broken(self):
        return [breach.rule.name for breach in self.judge().found()]
