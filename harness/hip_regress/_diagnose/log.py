"""Reads text as people paste it into reports: ROCm's log, error lines, stack traces, or a mixture."""

import io
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial

from hip_regress._calls.call import Call
from hip_regress._calls.constants import Code, describe_code
from hip_regress._calls.symptoms import Crash, Error, Hang, Leak
from hip_regress._calls.trigger import When
from hip_regress._catalogue.bug import StackTraits, checked_release
from hip_regress._diagnose.diagnosis import Diagnosis
from hip_regress._diagnose.log_calls import Beginning, LoggedCalls
from hip_regress._diagnose.log_lines import LONGEST_LINE, Said, lines_in, plain, source_of
from hip_regress._diagnose.log_messages import Messages
from hip_regress._diagnose.log_symptoms import MOST_SHOWN, symptoms_in
from hip_regress._diagnose.setup_causes import likely_causes
from hip_regress._errors import UsageError
from hip_regress._matching.sighting import Sighting
from hip_regress._saved_text import open_text
from hip_regress._session.stack import Stack
from hip_regress._state.moment import Visibility
from hip_regress._text import counted
from hip_regress._words import DeviceKind

STATED = (Hang.kind, Crash.kind, Leak.kind)  # what a log may not show, so that the user can say it

_HEADINGS = {Error.kind: "Failed call", Hang.kind: "Hang", Crash.kind: "Crash", Leak.kind: "Leak"}
_STUCK_SECONDS = 60
_MOST_PROCESSES = 4096
# It starts at the time stamp, so a launcher's prefix or unfinished output before it does no harm.
_LOGGED = re.compile(
    r"us:\s*(?:(?:\[pid:\s*|(?=\d+\s?:\s\[))(\d{1,10})[\s:\[]*(?:tid:\s*)?(?:0x)*([0-9a-f]{1,16})\s*\]\s*)?"
    r"(?:\S{0,8}\[32m\s*)?"
    r"(?:(hip[A-Z]\w{1,80})(?:\s\((?:\s?(.{0,300}?)\s?\)(?!\w))?|:\sReturned\s(?:(\w{1,60})\s?:?\s?(\S{0,40}))?))?"
)
_STAMP = re.compile(r":\s*(\d{1,19})d?\s$")  # 6.3 prints a stray "d"
_IS_DETAIL = re.compile(r":[2-6]:[\w.]+\s*:\s*\d+\s*$")  # Levels 0 and 1 are for errors.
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
        logged = {beginning.function for beginning in self.calls.unreturned}
        for trace in self.messages.traces.found:
            if trace.call and trace.call not in logged:
                self.calls.history.add(Call(trace.call, trace.said.source, trace.said.line, code=None))

    def _read(self, lines: Iterable[str]) -> None:
        search, calls, clocks, text = _LOGGED.search, self.calls, self._clocks, "\n"
        for number, text in lines_in(lines):
            self.length = number
            found = search(text)
            stamp = found and _STAMP.search(text, max(0, text.rfind(":", 0, found.start())), found.start())
            if not found or not stamp:
                self.messages.read(text, number)
                continue
            self.logged += 1
            pid, tid, function, given, code, returned = found.groups()
            source = "" if text[0] == ":" else source_of(text[: min(stamp.start(), 120)])
            process = f"{source} pid {pid}".lstrip() if pid else source
            if process in clocks or len(clocks) < _MOST_PROCESSES:
                clocks[process] = int(stamp[1])
            thread = int(tid, 16) if tid else 0
            if not function:
                self._read_remark(text, stamp.start(), Said(number, text[found.end() :], source))
            elif text[found.end(3)] != ":":
                self.names_threads = bool(tid)
                calls.begin(Beginning(function, process, thread, number, int(stamp[1]), given or ""))
            else:
                calls.end(process, thread, function, _CODES.get(code, 0), returned or "", number)
                if code not in _CODES:  # It is cut short, or it is of a later release.
                    self.messages.note_unread(Said(number, plain(text[found.start(3) :]), source))
        self.is_cut = not text.endswith("\n")

    def _read_remark(self, line: str, stamp: int, remark: Said) -> None:
        if remark.text.startswith(("HIP Version", "HIP Library", "Direct")):
            self.has_start |= "Dispatch:" in line and not self.calls.trace.counts
            self.calls.history.view = Visibility(has_all_calls=self.has_start)
            self.messages.versions.read(line)
        elif not (line.startswith((":3:", ":4:")) or _IS_DETAIL.search(line, 0, stamp)):
            self.messages.read_remark(remark._replace(text=plain(remark.text)), self.calls.is_in_call)
        elif "Returned hipError" in line:  # An inner function has logged it for the call.
            self.messages.read_remark(remark._replace(text=plain(remark.text)), is_in_call=False)

    def diagnosis(self, stack: Stack | None, rocm_version: str | None) -> Diagnosis:
        """`stack` and `rocm_version` are the user's word on where the log is from."""
        versions, lines, traits = self.messages.versions, self._lines(), stack.traits if stack else None
        told = versions.release
        if traits and told and (traits.release and traits.release.series) != told.series:
            raise UsageError(f"the log is from ROCm {told}; choose such a --runtime, or name no stack")
        hip, told = None if told else versions.hip, told or versions.mentioned
        if hip and stack and not str(stack.environment["hip_version"]).startswith(f"{hip}."):
            raise UsageError(f"the log is from HIP {hip}; choose such a --runtime, or name no stack")
        if hip and not (stack or rocm_version or told):
            lines.append(f"It is from HIP {hip}, which does not tell the ROCm release; give --rocm-version.")
        if not traits and (rocm_version or told):
            traits = StackTraits(DeviceKind.AMD, checked_release(rocm_version or str(told)), None, "")
            exact = "" if rocm_version else "; --rocm-version X.Y.Z corrects that"
            lines.append(f"It is taken to be from ROCm {traits.release}{exact}.")
        sightings = [replace(sighting, traits=traits) for sighting in self.sightings]
        if sightings and not stack:
            lines.append(
                "To try the bugs that fit on a stack like the log's, add --runtime or `--device amd`."
            )
        # A virtual GPU's driver says nothing of the driver of the log's machine.
        is_theirs = not stack or stack.testbed.is_hardware
        known = traits if is_theirs or not traits else replace(traits, driver="")
        causes = dict.fromkeys(cause for seen in sightings for cause in likely_causes(seen.symptom, known))
        if causes:
            lines += [
                "",
                "The set-up is the commonest cause of this. `diagnose -- COMMAND` tells which it is:",
            ]
            lines += [line for cause in causes for line in cause.lines()]
        details = {
            "unreturned": list(dict.fromkeys(call.function for call in self.calls.unreturned)),
            "likely_causes": [cause.to_json() for cause in causes],
        }
        environment = stack.environment if stack else {}
        return Diagnosis(sightings, lines, environment, details=details, gaps=self._gaps)

    @cached_property
    def sightings(self) -> list[Sighting]:
        """The worst first."""
        history, output = self.calls.history, "".join(self.messages.latest)
        return [
            Sighting(symptom, history, frames=frames, output=output, is_supposed=is_supposed)
            for symptom, frames, is_supposed in symptoms_in(
                self.calls, self.messages, self._long_stuck, self.stated
            )
        ]

    @property
    def _long_stuck(self) -> list[Beginning]:
        """Without threads' names, a call that returned without a word cannot be told from these."""
        stuck = self.calls.unreturned if self.names_threads else []
        return [call for call in stuck if self._age(call) >= _STUCK_SECONDS]

    def _age(self, call: Beginning) -> float:
        return (self._clocks.get(call.process, 0) - call.microseconds) / 1e6

    def _lines(self) -> list[str]:
        """What is known, for people."""
        trace, stuck = self.calls.trace, self.calls.unreturned
        calls = counted(trace.counts.total() + len(stuck), "HIP call")
        heading = f"The log has {counted(self.length, 'line')}, with {calls}."
        if trace.counts and not self.has_start:
            heading += " It begins after the program's first call."
        lines = [
            f"{_where(failure)} gives error {describe_code(failure.code or 0)}" for failure in trace.failures
        ]
        lines += map(str, sorted(self._quoted()))
        lines += [f"{_where(call.call())} {self._fate(call)}" for call in stuck[:MOST_SHOWN]]
        lines += [f"and so do {len(stuck) - MOST_SHOWN} more calls"] * (len(stuck) > MOST_SHOWN)
        threads = {trace.call: trace for trace in reversed(self.messages.traces.found) if trace.call}
        lines += [
            f"line {it.said.line}: a thread's stack is in {call}" for call, it in reversed(threads.items())
        ]
        return [heading, *(f"  {line}" for line in lines), *self._conclusions()]

    def _quoted(self) -> set[Said]:
        messages = self.messages
        said = [complaint.said for complaint in messages.complaints.found.values()]
        said += filter(None, [messages.time_out, messages.death and messages.death.said])
        return {*said, *messages.of_the_driver, *(() if self._has_symptom else messages.unread)}

    def _fate(self, call: Beginning) -> str:
        later = f", though the log goes on for {age:.0f} s" if (age := self._age(call)) >= 1 else ""
        return f"lacks its return{later}"

    def _conclusions(self) -> Iterator[str]:
        messages = self.messages
        for sighting in self.sightings:
            if not sighting.is_supposed:
                yield f"{_HEADINGS[sighting.symptom.kind]}: {sighting.symptom}."
        if messages.death and messages.death.is_gpus:
            yield (
                "The GPU has faulted. Most often a kernel or a copy of the program's has used memory that "
                "was freed, unmapped or never its own."
            )
        if messages.of_the_driver:
            yield (
                f"Line {messages.of_the_driver[0].line} is a message of the kernel driver, and not of HIP. "
                "The catalogue has no bug of the driver's. A program's own fault can cause this too."
            )
        if not self.sightings and not self._gaps:
            yield (
                "It shows no failed call, hang or crash. That covers the calls that it has, and the messages "
                "that we know. No log shows a leak; for one, add `--symptom leak`."
            )
        if self._has_symptom and not self._has_calls:
            yield "A log made with AMD_LOG_LEVEL=4 would show the program's calls."

    @cached_property
    def _gaps(self) -> list[str]:
        if not self.sightings:
            return list(self._why_no_all_clear())
        messages, gaps = self.messages, []
        supposed = [sighting.symptom for sighting in self.sightings if sighting.is_supposed]
        has_stop = any(isinstance(it.symptom, Hang | Crash) and not it.is_supposed for it in self.sightings)
        if any(map(messages.is_in_passing_test, self._quoted())) and not self._has_symptom:
            gaps.append("what went wrong did so in tests that passed, so it may be what they test")
        elif not self._has_symptom or (not has_stop and any(isinstance(it, Hang) for it in supposed)):
            is_cut = self.is_cut and self.calls.unreturned
            cut = "it ends in the middle of a line, so it was cut off, and " if is_cut else ""
            gaps.append(
                f"{cut}the log cannot tell whether the program hung there, crashed or went on. If you know, "
                "add `--symptom hang` or `--symptom crash`"
            )
        elif guesses := [symptom.call or "" for symptom in supposed if isinstance(symptom, Error)]:
            gaps.append(f"no line names HIP's call, so bugs of {' and '.join(guesses)} are offered for it")
        return gaps

    def _why_no_all_clear(self) -> Iterator[str]:
        messages = self.messages
        if messages.of_the_driver:
            yield "the kernel's log does not show what the program did. Add the program's own output"
        if messages.unread or messages.hang:
            line = (messages.hang or messages.unread[0]).line
            yield (
                f"line {line} tells of some trouble, but of no failed HIP call, hang or crash that we can "
                "read. Run the program under `hip-regress diagnose -- COMMAND`"
            )
        if any(trace.frames for trace in messages.traces.found):
            yield "no stack is in a HIP call that we can name. Try `py-spy dump --native` or `--pid`"
        if messages.named and not self._has_calls:
            yield (
                f"line {messages.named[1].line} names {messages.named[0]}, but no failure of it. If the "
                "program stopped there, add `--symptom hang` or `--symptom crash`"
            )
        elif not self._has_calls:
            yield "the log has no HIP call, and no failure of one that we know. Make one with AMD_LOG_LEVEL=4"

    @property
    def _has_symptom(self) -> bool:
        return any(not sighting.is_supposed for sighting in self.sightings)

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
    if not log.length:
        raise UsageError(
            f"--log {name} is empty; run the program with AMD_LOG_LEVEL=4 and keep its standard error, "
            "or run it under `hip-regress diagnose -- COMMAND`"
        )
    return log


def _pieces(text: io.TextIOBase) -> Iterator[str]:
    try:
        yield from iter(partial(text.readline, LONGEST_LINE), "")
    except EOFError:  # an archive that is cut off
        yield " "


def _where(call: Call) -> str:
    thread = f"thread {call.thread:#x}" if call.thread > 0 else ""
    return f"{', '.join(filter(None, [f'line {call.start_ns}', call.process, thread]))}: {call}"
