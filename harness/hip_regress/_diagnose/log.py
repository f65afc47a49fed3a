"""Reads a log as people paste it into reports: ROCm's own, an error line of a library's, or a mixture.

The log of a program that hung looks just like one that was cut off, so a call that never returns is only
supposed to hang, unless the log goes on for long without it or a watchdog says so.
"""

import io
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

from hip_regress._calls.call import Call
from hip_regress._calls.constants import Code, describe_code
from hip_regress._calls.symptoms import Crash, Error, Hang, Leak, Symptom
from hip_regress._calls.trigger import When
from hip_regress._catalogue.bug import StackTraits, checked_release
from hip_regress._diagnose.diagnosis import Diagnosis
from hip_regress._diagnose.log_calls import Beginning, LoggedCalls
from hip_regress._diagnose.log_messages import Messages
from hip_regress._errors import UsageError
from hip_regress._matching.sighting import Sighting
from hip_regress._saved_text import open_text
from hip_regress._session.stack import Stack
from hip_regress._state.moment import Visibility
from hip_regress._text import counted
from hip_regress._words import DeviceKind

STATED = (Hang.kind, Crash.kind, Leak.kind)  # what a log may not show, so that the user can say it

_LONGEST_LINE = 4096  # as in ROCm's own logger; a longer one is read in pieces
_STUCK_SECONDS = 60

_MOST_SHOWN, _MOST_PROCESSES = 8, 4096
_COLOUR = re.compile(r"(?:\x1b|\^\[|\\x1b|\\u001b|[\\#]033|\\e|\ufffd|\u241b)?\[[0-9;]{1,12}m")
# It starts at the time stamp, so a launcher's prefix or unfinished output before it does no harm.
_LOGGED = re.compile(
    r"us:\s*(?:\[pid:\s*(\d{1,10})\s*tid:\s*(?:0x)*([0-9a-f]{1,16})\s*\]\s*)?(?:\S{0,8}\[32m\s*)?"
    r"(?:(hip[A-Z]\w{1,80})(?:\s\((?:\s?(.{0,300}?)\s?\)(?!\w))?|:\sReturned\s(?:(\w{1,60})\s:\s?(\S{0,40}))?))?"
)
_STAMP = re.compile(r":\s*(\d{1,19})d?\s$")  # 6.3 prints a stray "d"
# torchrun, srun, mpirun, Ray and vLLM, docker compose; each may follow a time stamp.
_LAUNCHER = re.compile(
    r"\[(?:rank|default)\d+\]|\[\d+,\d+\](?=<std)|\([\w.:\- ]{1,60} pid=\d+[^)]{0,40}\)"
    r"|^\s*\d{1,6}:(?=\s)|^[\w.-]{1,60}\s+\|"
)
_CODES = {name: int(code) for name, code in Code.__members__.items()}


class Log:
    def __init__(self, lines: Iterable[str], triggers: list[When], stated: str | None = None) -> None:
        """`stated` is the kind of symptom that the user saw."""
        self.stated = stated
        self.calls, self.messages = LoggedCalls(triggers), Messages()
        self.has_start = self.names_threads = self.is_cut = False
        self.length = self.logged = 0
        self._clocks: dict[str, int] = {}  # each process's latest time
        self._read(lines)
        for beginning in self.calls.unreturned:
            self.calls.history.add(beginning.call())

    def _read(self, lines: Iterable[str]) -> None:
        search, calls, clocks, text = _LOGGED.search, self.calls, self._clocks, "\n"
        for number, line in enumerate(lines, 1):
            self.length, text = number, line.replace("\xa0", " ")  # as copied from a web page
            found = search(text)
            stamp = found and _STAMP.search(text, max(0, text.rfind(":", 0, found.start())), found.start())
            if not found or not stamp:
                plain = _COLOUR.sub("", text)
                self.messages.read(plain, number, _source(plain))
                continue
            self.logged += 1
            pid, tid, function, given, code, returned = found.groups()
            source = "" if text[0] == ":" else _source(text[: min(stamp.start(), 120)])
            process = f"{source} pid {pid}".lstrip() if pid else source
            if process in clocks or len(clocks) < _MOST_PROCESSES:
                clocks[process] = int(stamp[1])
            if not function:
                self._read_remark(text, found.end(), number, source)
            elif text[found.end(3)] != ":":
                thread = int(tid, 16) if tid else 0
                self.names_threads = bool(tid)
                calls.begin(Beginning(function, process, thread, number, int(stamp[1]), given or ""))
            else:  # a code that is cut short is no failure
                thread = int(tid, 16) if tid else 0
                calls.end(process, thread, function, _CODES.get(code, 0), returned or "", number)
        self.is_cut = not text.endswith("\n")

    def _read_remark(self, text: str, start: int, number: int, source: str) -> None:
        if text.startswith(("HIP", "Direct"), start):
            self.has_start |= "Dispatch:" in text and not self.calls.trace.counts
            self.calls.history.view = Visibility(has_all_calls=self.has_start)
            self.messages.read_release(text)
        elif "aborting with error" in text:
            self.messages.read(text[start:], number, source)

    def diagnosis(self, stack: Stack | None, rocm_version: str | None) -> Diagnosis:
        """`stack` and `rocm_version` are the user's word on where the log is from."""
        told, lines, traits = self.messages.release, self._lines(), stack.traits if stack else None
        if traits and told and (traits.release and traits.release.series) != told.series:
            raise UsageError(f"the log is from ROCm {told}; choose such a --runtime, or name no stack")
        hip = None if told else self.messages.hip
        if hip and stack and not str(stack.environment["hip_version"]).startswith(f"{hip}."):
            raise UsageError(f"the log is from HIP {hip}; choose such a --runtime, or name no stack")
        if hip and not (stack or rocm_version):
            lines.append(f"It is from HIP {hip}, which does not tell the ROCm release; give --rocm-version.")
        if not traits and (rocm_version or told):
            traits = StackTraits(DeviceKind.AMD, checked_release(rocm_version or str(told)), None, "")
            exact = "; --rocm-version X.Y.Z corrects that" if str(traits.release).endswith(".x") else ""
            lines.append(f"It is taken to be from ROCm {traits.release}{exact}.")
        sightings = [replace(sighting, traits=traits) for sighting in self.sightings]
        if sightings and not stack:
            lines.append(
                "To try the bugs that fit on a stack like the log's, add --runtime or `--device amd`."
            )
        details = {"unreturned": list(dict.fromkeys(call.function for call in self.calls.unreturned))}
        environment = stack.environment if stack else {}
        return Diagnosis(sightings, lines, environment, details=details, gaps=list(self._gaps()))

    @cached_property
    def sightings(self) -> list[Sighting]:
        """The worst first."""
        seen = Sighting(Symptom(), self.calls.history, output="".join(self.messages.latest))
        symptoms = [*self._stops(), *self._errors()]
        found = [replace(seen, symptom=symptom) for symptom in symptoms]
        if (stuck := self.calls.unreturned) and not any(
            isinstance(symptom, Hang | Crash) for symptom in symptoms
        ):
            found.append(replace(seen, symptom=_stop(Hang, stuck), is_supposed=True))
        return found

    def _stops(self) -> Iterator[Symptom]:
        stuck, death, stated = self.calls.unreturned, self.messages.death, self.stated
        if stated == Leak.kind:
            yield Leak("vram")
        if stated == Hang.kind or (self.messages.time_out and stuck) or self._long_stuck:
            yield _stop(Hang, self._long_stuck or stuck)
        elif stated == Crash.kind or death:  # a watchdog's abort is no crash of its own
            signal, said = death or (None, None)
            own = [
                call for call in stuck if not said or not said.source or call.process.startswith(said.source)
            ]
            yield _stop(Crash, own[::-1], signal=signal)

    @property
    def _long_stuck(self) -> list[Beginning]:
        """Without threads' names, a call that returned without a word cannot be told from these."""
        stuck = self.calls.unreturned if self.names_threads else []
        return [call for call in stuck if self._age(call) >= _STUCK_SECONDS]

    def _age(self, call: Beginning) -> float:
        return (self._clocks.get(call.process, 0) - call.microseconds) / 1e6

    def _errors(self) -> list[Error]:
        """Those that the program itself complained of come first."""
        logged = [Error(failure.function, failure.code) for failure in reversed(self.calls.trace.failures)]
        printed = list(self.messages.errors)
        logged.sort(key=lambda error: error.code not in {other.code for other in printed})
        found = dict.fromkeys([*logged, *printed])
        return [one for one in found if one.call or not any(e.call and e.code == one.code for e in found)]

    def _lines(self) -> list[str]:
        """What is known, for people."""
        trace, stuck, messages = self.calls.trace, self.calls.unreturned, self.messages
        calls = counted(trace.counts.total() + len(stuck), "HIP call")
        lines = [f"The log has {counted(self.length, 'line')}, with {calls}."]
        if trace.counts and not self.has_start:
            lines[0] += " It begins after the program's first call."
        lines += [
            f"{_where(failure)} gives error {describe_code(failure.code or 0)}" for failure in trace.failures
        ]
        said = {*messages.errors.values(), messages.time_out, messages.death and messages.death[1]}
        lines += map(str, sorted(filter(None, said), key=lambda said: said.line))
        lines += [f"{_where(call.call())} {self._fate(call)}" for call in stuck[:_MOST_SHOWN]]
        lines += [f"and so do {len(stuck) - _MOST_SHOWN} more calls"] * (len(stuck) > _MOST_SHOWN)
        lines[1:] = [f"  {line}" for line in lines[1:]]
        return [*lines, *self._conclusions()]

    def _fate(self, call: Beginning) -> str:
        later = f", though the log goes on for {age:.0f} s" if (age := self._age(call)) >= 1 else ""
        return f"lacks its return{later}"

    def _conclusions(self) -> Iterator[str]:
        if not self.sightings and self._has_calls:
            yield (
                "It shows no failed call, hang or crash. That covers the calls that it has, and the messages "
                "that we know. No log shows a leak; for one, add `--symptom leak`."
            )
        if self.sightings and not self._has_calls:
            yield "A log made with AMD_LOG_LEVEL=4 would show the program's calls."

    def _gaps(self) -> Iterator[str]:
        if any(sighting.is_supposed for sighting in self.sightings):
            cut = "it ends in the middle of a line, so it was cut off, and " if self.is_cut else ""
            yield (
                f"{cut}the log cannot tell whether the program hung there, crashed or went on. If you know, "
                "add `--symptom hang` or `--symptom crash`"
            )
        if not self.sightings and not self._has_calls:
            yield "the log has no HIP call, and no message that we know. Make one with AMD_LOG_LEVEL=4"

    @property
    def _has_calls(self) -> bool:
        return bool(self.calls.trace.counts or self.calls.unreturned)


def read_log(name: str, triggers: list[When], stated: str | None = None) -> Log:
    """`name` is a file, which may be gzipped, or "-" for the standard input."""
    try:
        with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as file:
            log = Log(_pieces(open_text(file)), triggers, stated)
    except (OSError, UnicodeError, EOFError, zlib.error) as error:
        raise UsageError(f"cannot read --log {name}: {getattr(error, 'strerror', None) or error}") from error
    if not (log.logged or log.messages.errors or log.messages.death or log.messages.time_out):
        raise UsageError(
            f"--log {name} holds neither ROCm's log nor a HIP error; run the program with AMD_LOG_LEVEL=4 "
            "and keep its standard error, or run it under `hip-regress diagnose -- COMMAND`"
        )
    return log


def _pieces(text: io.TextIOBase) -> Iterator[str]:
    try:
        yield from iter(partial(text.readline, _LONGEST_LINE), "")
    except EOFError:  # an archive that is cut off
        yield " "


@lru_cache(maxsize=1024)
def _source(prefix: str) -> str:
    return " ".join(launcher.strip(" :|") for launcher in _LAUNCHER.findall(_COLOUR.sub("", prefix[:120])))


def _stop(kind: type[Hang] | type[Crash], calls: list[Beginning], **more: Any) -> Symptom:
    first, *others = dict.fromkeys(call.function for call in calls) or [None]
    return kind(first, other_calls=tuple(filter(None, others))[:_MOST_SHOWN], **more)


def _where(call: Call) -> str:
    thread = f"thread {call.thread:#x}" if call.thread > 0 else ""
    return f"{', '.join(filter(None, [f'line {call.start_ns}', call.process, thread]))}: {call}"
