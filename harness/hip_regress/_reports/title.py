"""The title of a report on a failure that no known bug explains.

Nothing shows which call is at fault there, so it names the one that failed and those that led up to it.
"""

import re
import textwrap
from collections.abc import Callable, Sequence

from hip_regress._calls.constants import Code, describe_code
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import family_of, function_named, is_gpu_call
from hip_regress._calls.symptoms import Crash, Error, Hang, Leak, Symptom, Wrong
from hip_regress._verdicts.observation import TimelineRow

_LONGEST_TITLE, _LONGEST_NAME = 105, 50
# Every program makes such calls, so they tell no failure from another.
_ROUTINE_VERBS = {Verb.TELLS, Verb.FINISHES, Verb.SELECTS, Verb.FINDS_DEFAULT_POOL, Verb.CALLS_BACK}
_ROUTINE = re.compile(
    "hip(Init|Malloc|Free|Module(Load|Get).*|(Stream|Event|Graph)Create.*"
    "|Graph(Instantiate.*|Destroy)|MemAddressReserve)"
)
_OF_THE_HARNESS = {
    "bytes": "Wrong data",
    "assertion": "An assertion fails",
    "close": "A file descriptor is no longer open",
    "descriptor": "A file descriptor is no longer open",
    "VRAM held": "VRAM is freed too early",
}


def title_of(symptom: Symptom, timeline: Sequence[TimelineRow]) -> str:
    calls = [row for row in timeline if is_gpu_call(row["call"])]
    named = symptom.what if isinstance(symptom, Wrong) else getattr(symptom, "call", None)
    call = named if is_gpu_call(named) else None
    fault, ending = _fault(symptom, call), ""
    if call:
        calls = _before(calls, call)
        if isinstance(symptom, Hang) and timeline and timeline[-1]["text"].startswith("waits for the stream"):
            fault = f"{call} blocks while a stream is busy"
    elif isinstance(symptom, Leak) and symptom.after:
        calls = calls[: len(_before(calls, symptom.after)) + 1]
        ending = ", once a process has ended" if symptom.after.endswith((" exits", " is killed")) else ""
    leads = _leads(calls, symptom)
    titles = [fault + _after(leads[:count], call) + ending for count in (2, 1)]
    return titles[0] if len(titles[0]) <= _LONGEST_TITLE else titles[1]


def _fault(symptom: Symptom, call: str | None) -> str:
    match symptom:
        case Error(code=code, expected=expected):
            instead = f" instead of {_code_names(expected)}" if expected else ""
            name = "an error" if code is None else _code_names(describe_code(code))
            return f"{call or 'A call'} fails with {name}{instead}"
        case Hang():
            return f"{call or 'The process'} hangs"
        case Crash(signal=signal):
            how = f" ({signal})" if signal else ""
            return f"{call or 'The process'} crashes{how}" + " at exit" * (symptom.call == "exit")
        case Wrong(expected="a wait"):
            return f"{call or 'A call'} returns without waiting for a busy stream"
        case Wrong(got="success", expected="an error") if call:
            return f"{call} wrongly succeeds"
        case Wrong(got="success", expected=str(expected)) if call:
            return f"{call} succeeds instead of giving {_code_names(expected)}"
        case Wrong() if call:
            return f"{call} gives a wrong result"
        case Wrong(what=what):
            name = textwrap.shorten((what or "").removeprefix("the "), _LONGEST_NAME, placeholder="...")
            return _OF_THE_HARNESS.get(name) or (f'Wrong value of "{name}"' if name else "A wrong value")
    held = str(symptom.pattern())
    return held[0].upper() + held[1:]


def _code_names(text: str) -> str:
    """A name says more than its number."""
    return re.sub(r"[0-9]+ \((\w+)\)", r"\1", text)


def _before(calls: list[TimelineRow], call: str) -> list[TimelineRow]:
    """In a race, other threads go on after the call that failed or never returned."""
    places = [place for place, row in enumerate(calls) if row["call"] == call]
    troubled = [place for place in places if calls[place]["seconds"] is None or _has_failed(calls[place])]
    is_last = not troubled or places[-1] == len(calls) - 1
    return calls[: (places if is_last else troubled)[-1]] if places else calls


def _leads(calls: list[TimelineRow], symptom: Symptom) -> list[TimelineRow]:
    """The calls that tell this failure from others, the most telling first."""
    telling = [row for row in calls if not (_is_routine(row["call"]) or _does(row, Verb.READS, Verb.WRITES))]
    last = _last(calls, lambda row: not _does(row, Verb.FINISHES, Verb.SELECTS))
    ranked = [row for row in last if _is_about_a_value(symptom) or family_of(row["call"]) == "hipFree"]
    if Error(code=Code.hipErrorIllegalAddress).matches(symptom):
        ranked += _last(calls, lambda row: _does(row, Verb.QUEUES))
    if isinstance(symptom, Hang):
        ranked += _last(calls, lambda row: _does(row, Verb.AWAITS))
    ranked += _last(calls, lambda row: _has_failed(row) and not _does(row, Verb.TELLS, Verb.FINISHES))
    ranked += _last(telling, lambda row: _does(row, Verb.IMPORTS))
    ranked += telling[-1:]
    ranked += _last(telling, lambda row: _does(row, Verb.EXPORTS))
    ranked += reversed(telling)
    distinct: dict[str, TimelineRow] = {}
    for row in ranked or [row for row in last if _does(row, Verb.CREATES)]:
        distinct.setdefault(row["call"], row)
    return list(distinct.values())


def _after(leads: list[TimelineRow], call: str | None) -> str:
    names = [
        ("a failed " if _has_failed(row) else "an earlier " if row["call"] == call else "") + row["call"]
        for row in sorted(leads, key=lambda row: row["time"])
    ]
    return f" after {' and '.join(names)}" if names else ""


def _last(rows: list[TimelineRow], fits: Callable[[TimelineRow], bool]) -> list[TimelineRow]:
    return list(filter(fits, rows))[-1:]


def _is_about_a_value(symptom: Symptom) -> bool:
    """The last call is then most often the one that gave it."""
    return (
        isinstance(symptom, Wrong) and not is_gpu_call(symptom.what) and symptom.what not in _OF_THE_HARNESS
    )


def _is_routine(call: str) -> bool:
    function = function_named(call)
    return bool(_ROUTINE.fullmatch(function.family) or function.verbs & _ROUTINE_VERBS)


def _does(row: TimelineRow, *verbs: Verb) -> bool:
    return not function_named(row["call"]).verbs.isdisjoint(verbs)


def _has_failed(row: TimelineRow) -> bool:
    return row["result"].startswith("error")
