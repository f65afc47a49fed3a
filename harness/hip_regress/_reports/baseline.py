"""Writes a run down as a baseline file."""

import json
from collections.abc import Iterator
from dataclasses import replace

from hip_regress._calls.symptoms import Symptom
from hip_regress._reports.terminal import describe_stack
from hip_regress._results.baseline import Rule
from hip_regress._results.baseline_file import BASELINE_FORMAT
from hip_regress._results.chance import all_match, patterns
from hip_regress._results.model import CaseResult, Run, VariantResult
from hip_regress._results.verdict import Outcome
from hip_regress._text import one_line, printable

_STACK = ("device", "gpu", "rocm_version", "cuda_version", "ipc_mode", "driver", "build")
_GUIDE = """\
# Use it with `hip-regress run --baseline FILE`. An entry takes the place of the catalogue's record.
#
#   expect        "pass", "fail" or "unsupported". Whatever stops an expected pass fails the run.
#   symptoms      how it fails. Any one must match; a field that is left out matches anything.
#   intermittent  true if it also passes at times
#   anywhere      true if it can fail outside the step under test
#   reason        why this is accepted
#   expires       optional: the entry's last day, as in 2031-01-31. The catalogue applies after it.
"""


def baseline_text(run: Run) -> str:
    source = one_line(f"the run of {run.started}" if run.started else "a run")
    lines = [
        f"# A hip-regress baseline, from {source} on",
        f"# {describe_stack(run.environment)}",
        "#",
        _GUIDE,
    ]
    lines += [f"format = {BASELINE_FORMAT}", "", "[stack]"]
    lines += [f"{key} = {_value(str(run.environment[key]))}" for key in _STACK if run.environment.get(key)]
    for case in run.results:
        lines += ["", f"# {one_line(case.title or case.id)}", *_entries(case)]
    return "\n".join(lines) + "\n"


def _entries(case: CaseResult) -> Iterator[str]:
    rules = {each.name: _rule(each) for each in case.variants}
    ordinary = [rules[each.name] for each in case.variants if not each.control]
    whole = ordinary[0] if ordinary and all(_alike(rule, ordinary[0]) for rule in ordinary) else None
    if whole:
        yield from (f"[{case.id}]", *_body(whole))
    for variant in case.variants:
        rule = rules[variant.name]
        if rule is None:
            what = one_line(f"{variant.name or case.id}: {variant.summary}")
            yield f"# No entry, for want of a verdict or a symptom. {what}"
        elif not whole or not _alike(rule, whole) or (variant.control and whole.expect == "fail"):
            yield from (f"[{case.id}.variant.{_value(variant.name)}]", *_body(rule))


def _alike(one: Rule | None, other: Rule | None) -> bool:
    return one is not None and other is not None and replace(one, reason="") == replace(other, reason="")


def _rule(result: VariantResult) -> Rule | None:
    seen = tuple(dict.fromkeys(pattern for symptom in result.symptoms for pattern in patterns(symptom)))
    if result.observed == "unsupported":
        return Rule("unsupported", result.note or "unsupported on this stack", seen)
    if result.observed == "correct":
        if not result.intermittent:
            return Rule("pass", "it passed" + f" {result.runs} times" * (result.runs > 1))
        reason = 'it passed, but is on record as intermittent; expect = "pass" alone would gate on it'
        return Rule("fail", reason, result.intermittent, intermittent=True)
    if result.observed == "error" or not seen:
        return None
    on_record = all_match(result.intermittent, result.symptoms)
    known = result.note.removeprefix("baseline: ") if result.outcome is Outcome.KNOWN_BUG else ""
    return Rule(
        "fail",
        known.removesuffix("; intermittent") or "it already failed when this baseline was made",
        result.intermittent if on_record else seen,
        intermittent=on_record or result.failures < result.runs,
        anywhere=not result.under_test,
    )


def _body(rule: Rule) -> Iterator[str]:
    yield f"expect = {_value(rule.expect)}"
    if rule.symptoms:
        tables = [_table(symptom) for symptom in rule.symptoms]
        listed = tables[0] if len(tables) == 1 else "".join(f"\n  {table}," for table in tables) + "\n"
        yield f"symptoms = [{listed}]"
    yield from (f"{name} = true" for name in ("intermittent", "anywhere") if getattr(rule, name))
    yield f"reason = {_value(one_line(rule.reason))}"


def _table(symptom: Symptom) -> str:
    kept = ("kind", "process", *symptom.identity)
    return "{ " + ", ".join(f"{k} = {_value(v)}" for k, v in symptom.to_json().items() if k in kept) + " }"


def _value(value: object) -> str:
    # JSON's escapes are TOML's too. TOML also forbids a bare DEL, and half of a surrogate pair.
    text = json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
    return "".join(each if printable(each) == each else f"\\u{ord(each):04x}" for each in text)
