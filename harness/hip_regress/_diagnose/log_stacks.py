"""Reads stack traces: gdb's, py-spy's, and those that a crash handler prints. Each is innermost first."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import FUNCTIONS, function_named
from hip_regress._diagnose import log_names
from hip_regress._diagnose.log_lines import Said
from hip_regress._matching.frame_owner import Owner, owner_of
from hip_regress._runtimes.libraries import HIP

_MOST_STACKS, _MOST_FRAMES = 64, 96
_LIBRARY = r"[\w+.-]{1,80}\.so[\d.]{0,20}"
_ADDRESS = r"0x[0-9a-f]{4,16}"
# Each may follow a launcher's prefix.
_FORMS = [
    re.compile(form)
    for form in (
        rf"\bframe #(?P<number>\d+): (?:{_ADDRESS} [^`]{{1,80}}`)?(?P<symbol>.*)",  # lldb, PyTorch
        rf"(?:^|[\s:\]>\"])#(?P<number>\d{{1,4}}) (?:{_ADDRESS} (?:in )?|\(C\) \S+ ?"  # gdb, sanitizers, ours
        r"|(?=[\w:~<?]\S{0,300}(?: .{0,300}?)? ?(?:\(|called>)))(?P<symbol>.*)",
        rf"(?:\[ ?(?P<number>\d+)\] \S{{0,200}})?\((?P<symbol>[^()\s]{{0,300}})\) ?\[{_ADDRESS}\]",  # glibc
        rf"(?:^|\s)(?P<number>\d{{1,3}}) (?:{_ADDRESS} |\S+\((?=\S*\+0x))(?P<symbol>.*)",  # UCX
        rf"(?:^|\s)@ {_ADDRESS} (?:\(unknown\) |\d+ )?(?P<symbol>.*)",  # glog, Abseil
        rf"(?:^|\s)(?P<number>\d{{1,3}}): (?:{_ADDRESS} - )?(?P<symbol>[\w:<>{{}}~]+)$",  # Rust
        r"(?<!\S)(?P<symbol>\S+) at \S+ \(unknown line\)$|unknown function \(ip: ",  # Julia
        rf"(?:^|\s)(?P<symbol>[\w:~]\S{{0,300}})(?: \(| at |(?<=\)) )\S{{0,200}}?{_LIBRARY}\)?$",  # py-spy
        r"(?:^|\s)(?P<symbol>[\w:~<>]{1,200}) \(\S{1,200}\.(?:py|pyx|c|cc|cpp|h|hpp|S):\d+\)$",  # py-spy
        r"File \"\S{1,300}\", line \d+ in (?P<symbol>\S+)$",  # Python's faulthandler
    )
]
_MAY_BE_A_FRAME = re.compile(
    r"#\d|0x[0-9a-f]{4,16}\]|[\d@:] +0x[0-9a-f]{6}|\.so|:\d+\)|line \d+ in |\d: +\S+\s*$|unknown [lf]"
    r"|hread [#\d]|TID "
)
_COMPLAINS = re.compile(r"[Ee]rror\b|[Ff]ail|\bhip[A-Z]|\bhsa_")  # Such a line only ends like a frame.
_GOES_ON = re.compile(r"(?:from|at) \S+$")  # gdb wraps a long frame
_THREAD = re.compile(
    r"\b(?:Current thread 0x|Thread (?P<number>\d+) \((?:Thread|LWP|process)"
    r"|(?P<dump>Thread (?:0x[0-9A-Fa-f]+|\d+) \((?:active|idle|most recent))|thread #\d+|TID \d+:)"
)
_MANGLED = re.compile(r"(?<![0-9])(\d{1,2})(?=[A-Za-z_])")
_WAITS = re.compile(
    r"wait|(?<!b)lock|futex|ioctl|recv|receive|(?<!h)read\b|poll|sleep|yield|syscall|connect|select",
    re.IGNORECASE,
)
_LOCK = re.compile(r"lll_lock|mutex_lock|rwlock|Monitor::(?:lock|finishLock)|mutex::lock")
_DIES = re.compile(r"signal handler called|__restore_rt|\b(?:__GI_)?(?:abort|raise|gsignal)\b|__assert_fail")
_EXITS = re.compile(r"__run_exit_handlers|__cxa_finalize|_dl_fini|^(?:__GI_)?exit$")
_CALLS_BACK = re.compile(r"StreamCallback|LaunchHostFunc\w*::|::callback")
_STARTS_A_THREAD = re.compile(r"Thread(?:::main|::entry|Trampoline)|AsyncEventsLoop|SockServerConnLoop")


@dataclass(frozen=True)
class _Frame:
    symbol: str
    text: str

    @cached_property
    def call(self) -> str | None:
        """The function of HIP's or ROCr's that this is a frame of."""
        name = re.sub(r"^(?:hip::|rocr::\w+::)?i?(?=hip[A-Z]|hsa_)", "", self.symbol)
        found = log_names.calls_named(name) if re.fullmatch(r"(?:hip[A-Z]|hsa_)\w+", name) else []
        is_inner = "ihip" in self.symbol
        return found[0] if found and (found[0] in FUNCTIONS or not is_inner) else None

    @cached_property
    def is_rocms(self) -> bool:
        return bool(self.call) or owner_of(f"{self.symbol} {self.text}") is Owner.ROCM


@dataclass(eq=False)
class Trace:
    """The stack of one thread."""

    said: Said  # its first line
    thread: str = ""  # gdb's number for it
    is_dumped: bool = False  # by a tool that looks at a living process, as py-spy does
    is_current: bool = False  # Python says that this thread got the signal
    frames: list[_Frame] = field(default_factory=list)

    @property
    def is_in_rocm(self) -> bool:
        return any(frame.is_rocms for frame in self.frames)

    @property
    def call(self) -> str | None:
        """The call by which the program entered ROCm, as far as the frames tell."""
        python = next((frame.text for frame in self.frames if ".py" in frame.text), "")
        if not self.is_in_rocm:
            return log_names.call_of_pytorch(python)
        if self._runs_callback:
            return None
        named = [frame.call for frame in reversed(self.frames) if frame.call]
        symbols = [frame.symbol for frame in self.frames]
        of_hip = next((call for call in named if call.startswith("hip")), None)
        if of_hip or any(map(_EXITS.search, symbols)):
            return of_hip or "exit"
        if any(map(_STARTS_A_THREAD.search, symbols)):
            return None
        is_under_hip = any(HIP in frame.text or "hip::" in frame.symbol for frame in self.frames)
        of_rocr = None if is_under_hip else next(iter(named), None)
        return of_rocr or log_names.call_around(" ".join(symbols)) or log_names.call_of_pytorch(python)

    @property
    def is_dying(self) -> bool:
        return self.is_current or any(_DIES.search(frame.symbol) for frame in self.frames)

    @property
    def signal(self) -> str | None:
        return "SIGABRT" if any(frame.symbol in ("abort", "__GI_abort") for frame in self.frames) else None

    @property
    def waits(self) -> bool:
        return self.is_dumped or any(map(_WAITS.search, self._innermost))

    @property
    def is_stuck(self) -> bool:
        """One look shows that only of a call that has no business to wait, or that waits for a lock."""
        call = self.call or ""
        verbs = function_named(call).verbs
        may_wait = not verbs or verbs & {Verb.FINISHES, Verb.READS, Verb.WRITES, Verb.AWAITS_OTHERS}
        is_locked_out = any(map(_LOCK.search, self._innermost))
        return bool(call) and self.waits and (is_locked_out or not may_wait)

    @property
    def native(self) -> list[str]:
        """For matching. What lies above ROCm's innermost frame is the system's, or a crash handler's."""
        if not self.is_in_rocm or self._runs_callback:
            return [frame.text for frame in self.frames[:1] if ".py" not in frame.text]
        return [f"{HIP} {frame.symbol}" for frame in self.frames if frame.is_rocms]

    @property
    def _innermost(self) -> list[str]:
        """The symbols of the system's frames, and of ROCm's first."""
        place = next((place for place, frame in enumerate(self.frames) if frame.is_rocms), 0)
        return [frame.symbol for frame in self.frames[: place + 1] if not frame.call]

    @property
    def _runs_callback(self) -> bool:
        place, innermost = next((place, it) for place, it in enumerate(self.frames) if it.is_rocms)
        return place > 0 and bool(_CALLS_BACK.search(innermost.symbol))


class Traces:
    def __init__(self) -> None:
        self.found: list[Trace] = []
        self._open: dict[str, Trace] = {}  # by source

    def may_read(self, text: str) -> bool:
        return bool(_MAY_BE_A_FRAME.search(text) or (self._open and _GOES_ON.search(text.rstrip())))

    def read(self, said: Said) -> bool:
        """Whether the line is a frame."""
        text, source = said.text.strip("`"), said.source
        if thread := _THREAD.search(text):
            is_current = "Current thread" in text
            self._begin(Trace(said, thread["number"] or "", bool(thread["dump"]), is_current))
            return False  # The line may tell of a signal too.
        form = next(filter(None, (form.search(text) for form in _FORMS)), None)
        if form and (_COMPLAINS.search(text, 0, form.start()) or "hipError" in _symbol(form["symbol"] or "")):
            return False
        if source.isdecimal() and form and form.groupdict().get("number") == source:
            source = ""  # Rust's numbers look like srun's prefix.
        trace = self._open.get(source)
        if not form:
            if trace and trace.frames and (more := _GOES_ON.search(text)):
                last = trace.frames[-1]
                trace.frames[-1] = _Frame(last.symbol, f"{last.text} {more[0]}")
            return False
        if not trace or (trace.frames and form.groupdict().get("number") == "0"):
            trace = self._begin(Trace(said._replace(source=source)))
        if len(trace.frames) < _MOST_FRAMES:
            trace.frames.append(_Frame(_symbol(form["symbol"] or ""), text[-300:]))
        return True

    def _begin(self, trace: Trace) -> Trace:
        """Most threads of a large program have nothing to do with the GPU, so those make room."""
        if len(self.found) == _MOST_STACKS:
            idle = (other for other in self.found if not (other.call or other.is_dying))
            dropped = next(idle, self.found[-1])
            self.found.remove(dropped)
            self._open = {source: other for source, other in self._open.items() if other is not dropped}
        self.found.append(trace)
        self._open[trace.said.source] = trace
        return trace


def _symbol(text: str) -> str:
    """Without its arguments, offset and type. Of a mangled name, the parts that name the function."""
    name = re.split(
        r" ?\(|\+0x| \+ | (?:from|at) | /", text.replace("(anonymous namespace)", ""), maxsplit=1
    )[0]
    if not name.startswith("_Z"):
        return name if name.startswith("<") else re.sub(r"<.*", "", name).rpartition(" ")[2]
    parts, place = [], 2 + len(re.findall(r"^[NKL]*", name[2:])[0])
    while length := _MANGLED.match(name[place:]):
        start = place + length.end()
        parts.append(name[start : (place := start + int(length[1]))])
        if name[2] != "N":
            break
    return "::".join(parts)
