"""Sorts the lines that are no call of ROCm's log: complaints, stacks, deaths, the kernel's and others."""

import re
import signal
from collections import deque
from typing import NamedTuple

from hip_regress._diagnose import log_names
from hip_regress._diagnose.log_errors import ABOUT_THE_GPU, ALL_IS_WELL, Complaints
from hip_regress._diagnose.log_lines import Said, is_filler, plain, source_of
from hip_regress._diagnose.log_release import Versions
from hip_regress._diagnose.log_stacks import Traces

_LINES_KEPT, _MOST_QUOTED = 60, 3
# Most lines have none of these, and need no closer look.
_TELLING = re.compile(
    r"hip|hsa|cuda|cu(?:mem|ipc|ev|str|gra|ctx)|rocm|amd|kfd|drm"
    r"|ipc_|ipc (?:h|m|for)|_handle|_new_shared|memobj|alloc"
    r"|err|fail|fault|invalid|illegal|out of mem|not (?:permit|support)|would make|assert|exception|mismatch"
    r"|left|which is|code|status|actual|return|traceback|panic|fatal|abort|sig|segv|kill|terminat|exit"
    r"|corrupt|free\(|dumped|segment|crash|timeout|timed out|time-out|hang|hung|stuck|deadlock|freez"
    r"|test|pass|run |start +\d"
)
_OF_THE_DRIVER = re.compile(
    r"\bamdgpu(?: [0-9a-f]{4}:[0-9a-f:.]{7})?: |\b(?:kfd2kgd|kfd kfd|amdkfd|AMD-Vi): |\[drm[\]:]"
    r"|\[(?:amdgpu|amdttm|ttm|amdkcl)\]"
)
# A test's name may hold any word. What follows the name of one that failed may be a message.
_TEST_NAME = re.compile(
    r"\[ (?:RUN|OK|FAILED|SKIPPED|DISABLED|-+) ?\].*|(?<!\S)\S+\.py::[^\s\[]+(?:\[[^\]]*\])?"
    r"|\b[Tt]est_\w+(?:\[\S*\])?"
    r"|\btest \S+(?: - should panic)? \.\.\.|(?:Test +#|Start +)\d+: \S+|(?:=== RUN|--- PASS:|--- FAIL:) \S+"
    r"|^ok \d+ .*|Filters: .*|--?[\w-]{0,30}filter[= ]\S+|\bUnit_\w+|^\W{0,3}[\u2713\u2714].*"
)
_TESTS_BEGIN = re.compile(r"\[ RUN \]|test session starts|\brunning \d+ tests?$|=== RUN |\bStart +\d+: ")
_TESTS_PASS = re.compile(
    r"\[ PASSED \]|(?:All|100%) tests passed|test result: ok|(?:^|= )\d+ passed\b|^PASS$"
)
_TESTS_FAIL = re.compile(r"\bFAIL(?:ED)?\b|\b[1-9]\d* (?:failed|errors?)\b")

_GPU_FAULT = re.compile(
    r"Memory access fault by GPU|Memory Fault Error|Queue error(?::| -) |Queue \S+ [Aa]borting with error"
    r"|HW Exception (?:by GPU|Error)|Memory critical error by agent|GPU Memory Error"
)
_SIGNAL_NAME = re.compile(r"(?<![\w./\[:-])SIG(?:SEGV|BUS|ABRT|ILL|FPE)\b|(?<=Signals\.)SIG(?:SEGV|BUS|ABRT)")
_DEATHS = {
    re.compile(r"[Ss]egmentation (?:fault|violation)|\b[Ss]eg ?[Ff]ault(?:s|ed)?\b|\bSEGV on"): "SIGSEGV",
    re.compile(r"\bBus error"): "SIGBUS",
    re.compile(r"\bIllegal instruction(?: \(|$)"): "SIGILL",
    re.compile(
        r"(?:^|error: |\d |: )Aborted(?: \((?:core dumped|6)\)|$)|Subprocess aborted|Assertion [`'].*' failed"
        r"|terminate called |double free or corruption|\b(?:free|malloc)\(\): (?:inval|double|corrupt|una)"
        r"|corrupted (?:size vs|double-linked)|Memory access fault by GPU|Memobj map does not have ptr"
    ): "SIGABRT",
}
_NO_DEATH = re.compile(
    r"handler|regist|install|\bno (?:seg|crash)|\bhandle SIG|\b(?:may|might)\b", re.IGNORECASE
)
_SIGNAL_NUMBER = re.compile(
    r"(?:exit ?code|return ?code|exit status)[ :=]+-([0-9]{1,2})\b|\bsignal[ :(]{1,3}([0-9]{1,2})\b"
    r"|(?:exit(?:ed with)?(?: exit)? ?(?:code|status)|Exited)[ :=(]+(13[2-9])\b",
    re.IGNORECASE,
)
_FATAL = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)
_GDBS_THREAD = re.compile(r'Thread (\d+) ".{0,40}" received signal|Current thread is (\d+)')
_TIME_OUT = re.compile(
    r"Watchdog caught collective operation timeout|watchdog got stuck|\bTimeout \(\d+:\d\d:\d\d\)!"
    r"|[Ww]atchdog time-?out|\+ Timeout \+"
)
_HANGS = re.compile(
    r"(?<!no )(?<!not )(?<![\w./-])(?:hang(?:s|ing)?|hung|stuck|deadlock(?:s|ed)?|freezes|never returns)\b"
    r"(?![./-]\w)",
    re.IGNORECASE,
)
_ONLY_MIGHT = re.compile(r"\b(?:may|might|can|could|would|if|avoid|prevent)\b", re.IGNORECASE)
_CRASHES = re.compile(r"\bcrash(?:es|ed)?\b", re.IGNORECASE)
# ROCm prints these at level 1 when all is well: as it shuts down, and when a library asks about a pointer.
_HARMLESS = re.compile(r"Unknown Event Type|Cannot get amd_mem_obj for ptr")
_TROUBLE = re.compile(
    r"\b(?:errors?|fail(?:ed|ure|s)?|fatal|panicked|traceback|killed|terminated|timed out|exception"
    r"|crash(?:ed|es)?|(?<!version )mismatch|core dumped)\b|\wError\b|Returned hip(?!Success)",
    re.IGNORECASE,
)


class Death(NamedTuple):
    signal: str | None  # None if it is not told; later releases let a program outlive a fault of the GPU
    said: Said
    call: str | None = None  # that the line itself tells of
    is_gpus: bool = False


class Messages:
    def __init__(self) -> None:
        self.complaints, self.traces, self.versions = Complaints(), Traces(), Versions()
        self.death: Death | None = None  # the first
        self.dead_thread = ""  # gdb's number for it
        self.time_out: Said | None = None
        self.hang: Said | None = None  # where someone says that it hangs
        self.named: tuple[str, Said] | None = None  # the last call that any other line names
        self.of_the_driver: deque[Said] = deque(maxlen=_MOST_QUOTED)
        self.unread: list[Said] = []  # lines that tell of some trouble, though we cannot say which
        self.latest: deque[str] = deque(maxlen=_LINES_KEPT)
        self._tests_began: int | None = None
        self._tests_passed, self._has_failed_test = 0, False

    def is_in_passing_test(self, said: Said) -> bool:
        """A test may provoke an error, or a child's death, on purpose."""
        began = self._tests_began
        return began is not None and not self._has_failed_test and began <= said.line < self._tests_passed

    def read(self, text: str, line: int) -> None:
        if is_filler(text):
            return
        self.latest.append(text)
        source, may_be_a_frame = source_of(text[:120]), self.traces.may_read(text)
        if not may_be_a_frame and not _TELLING.search(text.lower()):
            self.complaints.pass_over(source)
            return
        said = Said(line, plain(text), source)
        self.versions.read(said.text)
        if _OF_THE_DRIVER.search(said.text):
            self._note_drivers(said)
        elif may_be_a_frame and self.traces.read(said):
            self.complaints.read_frame(said)
        else:
            self._read_message(self._without_tests(said))

    def read_remark(self, said: Said, is_in_call: bool) -> None:
        """One of ROCm's own at level 0 or 1. Within a logged call, that call's return has the last word."""
        if _HARMLESS.search(said.text) or self._read_death(said):
            return
        may_be_dropped = "hsa_" in said.text  # HIP hides some of ROCr's errors from its caller.
        if may_be_dropped if is_in_call else not self.complaints.read(said):
            self.note_unread(said)

    def _read_message(self, said: Said) -> None:
        text, calls = said.text, log_names.calls_named(said.text)
        hangs = _HANGS.search(text) and not _ONLY_MIGHT.search(text)
        if hangs and not (self.hang and log_names.calls_named(self.hang.text)):
            self.hang = said
        if _TIME_OUT.search(text):
            self.time_out = self.time_out or said
        elif not (self._read_death(said) or (hangs and calls) or self.complaints.read(said)):
            self.named = (calls[0], said) if calls else self.named
            if _TROUBLE.search(ALL_IS_WELL.sub("", text)):
                self.note_unread(said)

    def _read_death(self, said: Said) -> bool:
        text = said.text
        if not self.dead_thread and (thread := _GDBS_THREAD.search(text)):
            self.dead_thread = thread[1] or thread[2]
        name, is_gpus = _signal_in(text), bool(_GPU_FAULT.search(text))
        is_told = _CRASHES.search(text) and not _NO_DEATH.search(text) and log_names.calls_named(text)
        if not (name or is_gpus or is_told):
            return False
        if not is_gpus and "Assertion" in text and not log_names.call_around(text):
            self.complaints.read(said)  # It may assert that a call succeeds.
        if not self.death:
            named = [] if "Assertion" in text else log_names.calls_named(text)
            self.death = Death(name, said, log_names.call_around(text) or next(iter(named), None), is_gpus)
        elif not self.death.signal and name:
            self.death = self.death._replace(signal=name)
        return True

    def _without_tests(self, said: Said) -> Said:
        if self._tests_began is None and _TESTS_BEGIN.search(said.text):
            self._tests_began = said.line
        if self._tests_began is not None:
            self._has_failed_test |= bool(_TESTS_FAIL.search(said.text))
            self._tests_passed = said.line if _TESTS_PASS.search(said.text) else self._tests_passed
        if "FAILED" in said.text:
            self.note_unread(said)
        return said._replace(text=_TEST_NAME.sub("", said.text).strip())

    def _note_drivers(self, said: Said) -> None:
        """Hundreds of them tell only that the driver has started."""
        is_trouble = re.search(r"fail|fault|error|reset|timeout|hang|evict", said.text, re.IGNORECASE)
        if not self.of_the_driver or (is_trouble and len(self.of_the_driver) < _MOST_QUOTED):
            self.of_the_driver.append(said)

    def note_unread(self, said: Said) -> None:
        """Those that speak of the GPU are quoted first."""
        if said not in self.unread:
            self.unread.append(said)
            self.unread.sort(key=lambda other: not ABOUT_THE_GPU.search(other.text))
            del self.unread[_MOST_QUOTED:]


def _signal_in(text: str) -> str | None:
    if _NO_DEATH.search(text) and "Assertion" not in text:
        return None
    if found := _SIGNAL_NAME.search(text):
        return found[0]
    if named := next((name for pattern, name in _DEATHS.items() if pattern.search(text)), None):
        return named
    number = int(found[1] or found[2] or found[3]) % 128 if (found := _SIGNAL_NUMBER.search(text)) else 0
    return signal.Signals(number).name if number in _FATAL else None
