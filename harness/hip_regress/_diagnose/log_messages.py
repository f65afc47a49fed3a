"""Reads what PyTorch, RCCL, a shell and the like print: failed calls, deaths, time-outs and the release."""

import re
import signal
from collections import deque
from dataclasses import dataclass, replace

from hip_regress._calls.constants import Code
from hip_regress._calls.description import OPERATIONS
from hip_regress._calls.symptoms import Error
from hip_regress._catalogue.codes import MESSAGES, code_of
from hip_regress._release import Release

_MOST_ERRORS, _LINES_KEPT = 8, 60
_NEARBY = 4  # lines, within which a message and the call that it is about are printed
# Most lines have none of these, and need no closer look.
_TELLING = re.compile(
    r"error|fail|fault|abort|sig|exit|rocm|version|time|cuda|_hip|hip[a-z]+ ?\(|assert|corrupt|free\(|return"
)
_FUNCTION = re.compile(r"\b(?!(?:hip|cuda)(?:Error|Success))(?:hip|cuda|cu)[A-Z]\w{2,60}")
_FROM_CUDA = {operation.cuda: operation.function for operation in reversed(OPERATIONS) if operation.cuda}
_DESCRIBED = set(_FROM_CUDA.values()) | {operation.function for operation in OPERATIONS}
_ABOUT_THE_GPU = re.compile(
    r"\b(?:hip|cuda|rocm)[ _](?:\w+ )?(?:error|failure|failed|out of memory)", re.IGNORECASE
)
_GOES_WRONG = re.compile(r"error|fail|return", re.IGNORECASE)
_NAME = re.compile(r"\b(?:(?:hip|cuda)Error[A-Z]|CUDA_ERROR_)\w{2,60}")
_MESSAGE = re.compile(
    "|".join(rf"\b{message}\b" for message in sorted(MESSAGES, key=len, reverse=True)), re.IGNORECASE
)
_NUMBER = re.compile(
    r"(?:\berror|\bcode|\bfailure|\breturned|\bstatus|\bfailed with)[ :=(]+([0-9]{1,3})\b(?![.:]\d)",
    re.IGNORECASE,
)
# PyTorch's message names no call, but the innermost frame of its traceback may stand for one.
_FRAMES = {
    re.compile(r"\._share_(cuda|hip)_\("): "hipIpcGetMemHandle",
    re.compile(r"\._new_shared_(cuda|hip)\("): "hipIpcOpenMemHandle",
    re.compile(r"\.from_ipc_handle\("): "hipIpcOpenEventHandle",
}
_DEATHS = {
    re.compile(r"Segmentation fault|\bSIGSEGV\b"): "SIGSEGV",
    re.compile(r"Bus error|\bSIGBUS\b"): "SIGBUS",
    re.compile(
        r"\bSIGABRT\b|(^|error: |\d |: )Aborted( +\(core dumped\)| *$)|: Assertion [`'].*' failed"
        r"|Memory access fault by GPU|Queue \S+ aborting with error"
    ): "SIGABRT",
}
_HANDLER = re.compile(r"handler|regist|install", re.IGNORECASE)
_EXIT_CODE = re.compile(
    r"(?:exit ?code|return code)[ :=]+-([0-9]{1,2})\b|\b(?:on|by|of|caught) signal ([0-9]{1,2})\b",
    re.IGNORECASE,
)
_FATAL = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT)
_TIME_OUT = re.compile(
    r"Watchdog caught collective operation timeout|watchdog got stuck|\bTimeout \(\d+:\d\d:\d\d\)!"
)
_HIP = re.compile(r"HIP [Vv]ersion *: *([0-9]{1,2}\.[0-9]{1,2})\.[0-9]")
# The most trustworthy first. PyTorch's wheels bring their own ROCm, whatever is under /opt.
_RELEASES = (
    re.compile(r"ROCm version *: *([0-9]{1,2}\.[0-9]{1,2}\.[0-9]{1,2}(?![0-9])\S*)"),
    re.compile(r"HIP Library Path: \S*/(?:rocm-|rocm/core-)([0-9]{1,2}(?:\.[0-9]{1,2}){1,2})/"),
    # Later ones name no release: HIP 7.1 is also in ROCm 7.9, 7.2 in ROCm 7.11, and 7.15 in ROCm 10.0.
    re.compile(r"HIP [Vv]ersion *: *([56]\.[0-9]|7\.0)\.[0-9]{5}"),
)


@dataclass(frozen=True)
class Said:
    line: int
    text: str
    source: str = ""  # the launcher's name for the process

    def __str__(self) -> str:
        return f"line {self.line}: {self.text}"


class Messages:
    def __init__(self) -> None:
        self.errors: dict[Error, Said] = {}
        self.death: tuple[str, Said] | None = None  # the first, with its signal
        self.time_out: Said | None = None
        self.latest: deque[str] = deque(maxlen=_LINES_KEPT)
        self.hip: str | None = None  # as in "7.2"
        self._releases: dict[int, Release] = {}
        self._named: tuple[str, Said] | None = None  # the last call that a line showed by itself
        self._unnamed: tuple[Error, Said] | None = None

    @property
    def release(self) -> Release | None:
        """Only a series, such as 6.4.x, if the log gives no patch number."""
        return self._releases[min(self._releases)] if self._releases else None

    def read_release(self, text: str) -> None:
        if not self.hip and (found := _HIP.search(text)):
            self.hip = found[1]
        for trust, pattern in enumerate(_RELEASES):
            if found := pattern.search(text):
                self._releases.setdefault(
                    trust, Release.at_start_of(found[1]) or Release.parse(f"{found[1]}.x")
                )

    def read(self, text: str, line: int, source: str) -> None:
        self.latest.append(text)
        if not _TELLING.search(text.lower()):
            return
        text = " ".join(text.split())
        said = Said(line, text[:200], source)
        self.read_release(text)
        if not self.death and (name := _signal_in(text)):
            self.death = name, said
        if not self.time_out and _TIME_OUT.search(text):
            self.time_out = said
        call = _call_in(text)
        is_error = _ABOUT_THE_GPU.search(text) or (call and _GOES_WRONG.search(text)) or _NAME.search(text)
        if is_error and (code := _code_in(text)) and code != Code.hipErrorNotReady:
            before = self._named[0] if self._named and _is_near(self._named[1], said) else None
            self._note(Error(call or before, code), said)
        elif call and self._unnamed and _is_near(self._unnamed[1], said) and _shows_source(text, call):
            error, first = self._unnamed  # llama.cpp prints the statement after the message
            self.errors.pop(error, None)
            self._note(replace(error, call=call), first)
        elif hinted := next((name for frame, name in _FRAMES.items() if frame.search(text)), None):
            self._named = hinted, said
        elif call and _shows_source(text, call):
            self._named = call, said

    def _note(self, error: Error, said: Said) -> None:
        self._unnamed = None if error.call else (error, said)
        if len(self.errors) < _MOST_ERRORS:
            self.errors.setdefault(error, said)


def _is_near(earlier: Said, later: Said) -> bool:
    return earlier.source == later.source and later.line - earlier.line <= _NEARBY


def _shows_source(text: str, call: str) -> bool:
    return f"{call.removeprefix('hip')}(" in text


def _call_in(text: str) -> str | None:
    """Hipified code still says "cuda" in its messages. Of several names, the one that we know is meant."""
    names = [
        _FROM_CUDA.get(function, re.sub(r"^cu(da)?", "hip", function)) for function in _FUNCTION.findall(text)
    ]
    called = (name for name in names for end in ("(", ":", " failed") if name[3:] + end in text)
    return next((name for name in names if name in _DESCRIBED), None) or next(called, None)


def _code_in(text: str) -> int | None:
    found = [match[0] for pattern in (_NAME, _MESSAGE) for match in pattern.finditer(text)]
    numbers = [number for number in _NUMBER.findall(text) if int(number) in Code.__members__.values()]
    return next(filter(None, map(code_of, [*found, *numbers])), None)


def _signal_in(text: str) -> str | None:
    if named := next((name for pattern, name in _DEATHS.items() if pattern.search(text)), None):
        return None if _HANDLER.search(text) and "Assertion" not in text else named
    number = int(found[1] or found[2]) if (found := _EXIT_CODE.search(text)) else 0
    return signal.Signals(number).name if number in _FATAL else None
