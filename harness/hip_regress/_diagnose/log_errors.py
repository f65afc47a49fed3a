"""Finds the failed calls that any software has printed. The call and its code may be on different lines."""

import re
from typing import NamedTuple

from hip_regress._calls.constants import Code, RocrStatus
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import FUNCTIONS, function_named
from hip_regress._calls.symptoms import Error
from hip_regress._catalogue.codes import MESSAGES, code_of
from hip_regress._diagnose import log_names
from hip_regress._diagnose.log_lines import Said

_MOST_ERRORS, _MOST_SOURCES = 8, 256
_NEARBY = 5  # lines of one process, within which the parts of one complaint are printed

ABOUT_THE_GPU = re.compile(r"(?<![a-z])(?:hip|hsa|cuda|rocm|rocr|[nr]ccl)|gpu ?assert", re.IGNORECASE)
_BLAMES_THE_GPU = re.compile(
    r"(?<![a-z])(?:hip|hsa|cuda|rocm|rocr)[ _-]?"
    r"(?:(?:vmm|rt|runtime|driver|api|call|check|function)[ _]?){0,2}"
    r"(?:err|fail|assert|check|status|out of mem)|\bgpu ?(?:assert|error|api)"
    r"|\b(?:error|failure|failed):? \W?(?:hip|hsa|cuda|rocm)\b|\bHip\(",
    re.IGNORECASE,
)
_GOES_WRONG = re.compile(
    r"(?<!std)err(?:or|no|\b)|fail|fatal|panic|assert|refus|reject|could ?n.t|cannot|unable|exception",
    re.IGNORECASE,
)
ALL_IS_WELL = re.compile(
    r"\b(?:no|0|zero|without(?: an?y?)?) (?:\w+ )?(?:err|fail)\w*"
    r"|\b(?:err|fail)[a-z_]*\W{1,4}(?:0|none|null|false)\b(?!\.\d)",
    re.IGNORECASE,
)
# The error was wanted, or it is the compiler's or the loader's.
_IS_NO_FAILED_CALL = re.compile(
    r"\bas expected|\(expected\)|\bexpected (?:error|failure)\b(?!:? hip)|undeclared|not declared"
    r"|undefined (?:symbol|reference)|has no attribute|no matching function|is deprecated|\[-W",
    re.IGNORECASE,
)
_WANTED = re.compile(r"\b[Ee]xpected(?: [Ee]rror| [Cc]ode)?:? \W?(?:hipError\w+|\d+)")
_SUCCEEDS = re.compile(r"Success\b|_SUCCESS\b")
_HAS_SUCCEEDED = re.compile(r"(?<![=!]= )\b(?:hipSuccess|ok|done|succeeded)\W*$", re.IGNORECASE)
_IS_SOURCE = re.compile(
    r"\) ?[;{]$|\); ?(?://|/\*|\})|^(?:[>|\d ]*)(?:if ?\(|case hip|except |#define |return |def )"
)

_NAME = re.compile(
    r"(?<!\w)(?:(?:hip|cuda)Error[A-Z]\w{2,60}|(?:CUDA|HIP)_ERROR_\w{2,60}|HSA_STATUS_ERROR\w{0,60})"
)
# Bindings, such as Rust's, drop the prefix.
_BARE_NAME = re.compile(r"(?<![\w.])(?:Error)?(?:[A-Z][a-z]{1,20}){2,6}\b")
_MESSAGE = re.compile(
    "|".join(rf"\b{message}\b" for message in sorted(MESSAGES, key=len, reverse=True)), re.IGNORECASE
)
# The C library and many others have these words too.
_EVERYDAY = (
    *(Code.hipErrorInvalidValue, Code.hipErrorOutOfMemory, Code.hipErrorNotInitialized),
    *(Code.hipErrorNotSupported, Code.hipErrorUnknown, Code.hipErrorInvalidDevice),
)
_DIGITS = r"(0x[0-9a-f]{1,4}|[0-9]{1,4})\b(?![.:/]\d| ?(?:[KMGT]i?B|bytes|%|[mu]?s\b))"
_NUMBER = re.compile(
    r"(?<!exit )(?<!exit)(?:err(?:or)?(?:_t)?|code|fail(?:ure|ed)(?: with)?|status|result|\bret|\brc|\bres"
    r"|\breturn(?:ed|s)?|\bgave|\bgives|\bgot|\bleft|which is|actual|->|=>)(?: value)?[ :=(#`'\"\[{]{1,5}"
    + _DIGITS,
    re.IGNORECASE,
)
_LAST_NUMBER = re.compile(r"(?:[):]:? ?=? |\()" + _DIGITS + r"[)'\"`.]{0,3}$")
_RESULT = re.compile(r"(?:\bhip\w{3,60}|\)) = " + _DIGITS + "$")
_COMPLETES = re.compile(r"\b(?:left|which is|actual|code|status)[ :=]", re.IGNORECASE)


class Complaint(NamedTuple):
    said: Said
    likely: tuple[Error, ...] = ()  # what it probably stands for, if it does not name HIP's call


class _Part(NamedTuple):
    """Half of a complaint, which a nearby line may complete."""

    error: Error
    said: Said
    place: int  # among its process's lines


class Complaints:
    def __init__(self) -> None:
        self.found: dict[Error, Complaint] = {}
        self._places: dict[str, int] = {}
        self._parts: dict[str, _Part] = {}

    def pass_over(self, source: str) -> None:
        """That process has printed a line that tells nothing."""
        if source in self._parts:
            self._places[source] += 1

    def read_frame(self, said: Said) -> None:
        """The stack that follows a bare code may show who gave it."""
        part = self._parts.get(said.source)
        if part and part.error in self.found and not part.error.call:
            if call := log_names.call_of_pytorch(said.text):
                self._join(Error(call), said, part)
            elif log_names.is_an_allocators(said.text):
                self.found[part.error] = Complaint(
                    part.said, log_names.likely_in_an_allocator(part.error.code)
                )

    def read(self, said: Said) -> bool:
        """Whether the line is a complaint, or a part of one."""
        if "^^^" not in said.text:  # Python underlines a traceback's source.
            self.pass_over(said.source)
        text = _WANTED.sub("", ALL_IS_WELL.sub("", said.text))
        if _IS_NO_FAILED_CALL.search(said.text):
            return False
        call, part = _call_in(text), self._part_near(said)
        if not call and (error := log_names.error_in_phrase(text)):
            self._note(Error(error.call, error.code or _code_in(text, error.call, True)), said)
            return True
        if _IS_SOURCE.search(text) and not _BLAMES_THE_GPU.match(text) and not _MESSAGE.search(text):
            return self._shows(call, said, part)
        goes_wrong = bool(_GOES_WRONG.search(text))
        blames = bool(_BLAMES_THE_GPU.search(text))
        earlier = part.error.call if part else None
        may_count = bool(call or blames or (earlier and _COMPLETES.search(text)))
        code = _code_in(text, call or earlier, may_count)
        if code == Code.hipErrorNotReady:
            return False
        if code and (call or blames or _needs_no_context(text, code)):
            self._join(Error(call, code), said, part)
        elif code and earlier and "Errno" not in text and (goes_wrong or may_count):
            self._join(Error(None, code), said, part)
        elif call and _is_said_to_fail(text, call):
            self._join(Error(call), said, part)
        elif code and goes_wrong and "Errno" not in text and not part:
            self._keep(Error(None, code), said)  # It counts only if a call follows.
            return False
        else:
            is_shown = call and (
                f"{call[4:]}(" in text or f'{call[4:]}"](' in text or text.endswith(call[4:])
            )
            if _HAS_SUCCEEDED.search(text):
                return False
            return self._shows(call if is_shown else log_names.call_of_pytorch(text), said, part)
        return True

    def _shows(self, call: str | None, said: Said, part: _Part | None) -> bool:
        """llama.cpp prints the statement after the message, and a traceback before it."""
        if call and part and not part.error.call:
            self._join(Error(call), said, part)
            return True
        if call and not (part and part.error in self.found):
            self._keep(Error(call), said)
        return False

    def _join(self, error: Error, said: Said, part: _Part | None) -> None:
        if part and bool(part.error.call) != bool(error.call) and not (part.error.code and error.code):
            if self.found.get(part.error, Complaint(part.said)).said is part.said:
                self.found.pop(part.error, None)
            said = said if error.code else part.said
            error = Error(error.call or part.error.call, error.code or part.error.code)
        self._note(error, said)

    def _note(self, error: Error, said: Said) -> None:
        self._parts.pop(said.source, None)
        if not (error.call and error.code):
            self._keep(error, said)
        likely: tuple[Error, ...] = ()
        if error.call in log_names.COUNTERPARTS:
            likely = (log_names.COUNTERPARTS[error.call],)
        elif not error.call and log_names.is_an_allocators(said.text):
            likely = log_names.likely_in_an_allocator(error.code)
        if len(self.found) < _MOST_ERRORS and not (error in self.found and not likely):
            self.found[error] = Complaint(self.found.get(error, Complaint(said)).said, likely)

    def _keep(self, error: Error, said: Said) -> None:
        if said.source in self._places or len(self._places) < _MOST_SOURCES:
            self._parts[said.source] = _Part(error, said, self._places.setdefault(said.source, 0))

    def _part_near(self, said: Said) -> _Part | None:
        part = self._parts.get(said.source)
        return part if part and self._places[said.source] - part.place <= _NEARBY else None


def _call_in(text: str) -> str | None:
    """A name that is not described counts only where it is used like a function's."""
    for name in log_names.calls_named(text):
        if name in FUNCTIONS or name.startswith("hsa_amd_"):
            return name
        if re.search(rf"{name[4:]}(?: ?\(|:| failed| returned)", text):
            return name
    return None


def _is_said_to_fail(text: str, call: str) -> bool:
    """Without a code, a word such as "error" counts only right beside the call."""
    name = rf"\w{{0,5}}{call[4:]}\w{{0,7}}"
    fails = r"(?<!on )(?:fail|refus|reject|error(?:\W*$|:| \d+\b(?!\.)))"
    after = rf"{name}(?:\(.*\))?\W{{0,4}}(?:\w+\W{{1,4}}){{0,3}}{fails}"
    before = rf"(?<!on )\b(?:\w*error|fail\w*|fatal|panicked)\b.{{0,60}}{name}"
    is_told = re.search(f"{after}|{before}", text, re.IGNORECASE)
    return bool(is_told) and (not _SUCCEEDS.search(text) or "fail" in text.lower())


def _code_in(text: str, call: str | None, may_count: bool) -> int | None:
    """`may_count` is whether a bare number or name can be a code here."""
    words = [*_NAME.findall(text), *(message[0] for message in _MESSAGE.finditer(text))]
    if may_count:
        words += _BARE_NAME.findall(text) if "Error" in text or "Err" in text else []
    if code := next(filter(None, map(code_of, words)), None):
        return code
    goes_wrong = _GOES_WRONG.search(text)
    # A function that is asked for a number may be said to return that.
    if not may_count or _SUCCEEDS.search(text) or (call and not goes_wrong and _may_tell(call)):
        return None
    digits = [
        *_NUMBER.findall(text),
        *(_LAST_NUMBER if goes_wrong else _RESULT).findall(text if call else ""),
    ]
    kinds = [RocrStatus] if call and call.startswith("hsa_") else [Code] if call else [Code, RocrStatus]
    numbers = (int(number, 16 if "x" in number.lower() else 10) for number in digits)
    return next((n for n in numbers if n and any(n in kind.__members__.values() for kind in kinds)), None)


def _may_tell(call: str) -> bool:
    return call not in FUNCTIONS or Verb.TELLS in function_named(call).verbs


def _needs_no_context(text: str, code: int) -> bool:
    return bool(_NAME.search(text)) or (code not in _EVERYDAY and bool(_MESSAGE.search(text)))
