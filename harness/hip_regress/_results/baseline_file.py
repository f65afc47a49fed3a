"""Reads and writes a baseline file."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from hip_regress._calls.constants import Code
from hip_regress._calls.symptoms import KINDS, RESOURCES, Symptom
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import ID_PATTERN
from hip_regress._catalogue.select import normal_id
from hip_regress._errors import UsageError
from hip_regress._results import stored
from hip_regress._results.baseline import Baseline, Expect, Rule, rule_accepting
from hip_regress._results.migrations import ALWAYS_OURS, variant_name
from hip_regress._results.model import CaseResult, Run, Slot
from hip_regress._saved_toml import read_settings, tables_in
from hip_regress._spelling import closest, did_you_mean
from hip_regress._text import one_line, printable

BASELINE_FORMAT = 1
_Table = dict[str, Any]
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


class _Entry(msgspec.Struct):
    """A rule as people type it."""

    expect: str
    reason: str = ""
    symptoms: list[_Table] | _Table = []
    intermittent: bool = False
    anywhere: bool = False
    expires: Any = None


def read_text(path: Path) -> str:
    return read_settings(path, "baseline", "`hip-regress baseline DIR` writes one")


def _as_toml(tables: _Table) -> str:
    """What would mislead a reader is escaped. TOML has no escape for half of a surrogate pair."""
    text = tomli_w.dumps(tables, indent=2).encode(errors="replace").decode()
    return "".join(letter if printable(letter) == letter else f"\\u{ord(letter):04x}" for letter in text)


def parse(name: str, text: str, catalogue: Catalogue) -> Baseline:
    tables = tables_in(name, text)
    rules: dict[Slot, Rule] = {}
    stack, seen = {}, set()
    for key, table in tables.items():
        try:
            if key.lower() == "format":
                if msgspec.convert(table, int) > BASELINE_FORMAT:
                    raise ValueError(f"{table} is newer than {BASELINE_FORMAT}; upgrade hip-regress")
            elif key.lower() == "stack":
                stack = msgspec.convert(table, _Table)
            elif (id := _id(key, catalogue)) in seen:
                raise ValueError(f"{id} has two entries; keep one")
            else:
                seen.add(id)
                rules.update(_rules(id, msgspec.convert(table, _Table), catalogue))
        except ValueError as error:
            raise UsageError(f"{name}, entry [{key:.60}]: {error}") from None
    if not rules:
        raise UsageError(f"{name} has no entries; `hip-regress baseline DIR` writes a baseline")
    return Baseline(Path(name).name, rules, stack)


def _id(key: str, catalogue: Catalogue) -> str:
    id = normal_id(key)
    if not re.fullmatch(ID_PATTERN, id):
        raise ValueError("this is not an ID; begin each entry with a line such as [IPC-001]")
    # Other prefixes may be private cases that this run was not given.
    if id.partition("-")[0] in ALWAYS_OURS and catalogue.get(id) is None:
        raise ValueError(f"there is no {id}; `hip-regress list` shows the IDs")
    return id


def _rules(id: str, table: _Table, catalogue: Catalogue) -> Iterator[tuple[Slot, Rule]]:
    table = _lowered(table, (*_Entry.__struct_fields__, "variant"))
    variants = msgspec.convert(table.get("variant", {}), _Table)
    if table.keys() - {"variant"} or not variants:
        yield Slot(id, ""), _rule(table)
    entry = catalogue.get(id)
    spelt = {variant.name.casefold(): variant.name for variant in entry.variants} if entry else {}
    if len({name.strip().casefold() for name in variants}) < len(variants):
        raise ValueError("a variant has two entries; keep one")
    for name in variants:
        try:
            rule = _rule(_lowered(msgspec.convert(variants[name], _Table), _Entry.__struct_fields__))
        except ValueError as error:
            raise ValueError(f"in the variant {name!r:.60}, {error}") from None
        yield Slot(id, spelt.get(name.strip().casefold(), variant_name(id, name))), rule


def _rule(table: _Table) -> Rule:
    entry = msgspec.convert(table, _Entry)
    expect = Expect(_choice("expect", entry.expect, [expect.value for expect in Expect]))
    rule = Rule(
        expect,
        entry.reason.strip(),
        tuple(map(_pattern, entry.symptoms if isinstance(entry.symptoms, list) else [entry.symptoms])),
        entry.intermittent,
        entry.anywhere,
        None if entry.expires is None else _day(entry.expires),
    )
    if expect is not Expect.PASS and not rule.reason:
        raise ValueError('`reason` is missing; say why this is accepted, as in reason = "waiting for 7.2"')
    if expect is Expect.FAIL and not rule.symptoms:
        raise ValueError('`symptoms` is missing; say how it fails, as in symptoms = [{ kind = "hang" }]')
    if expect is Expect.PASS and (rule.symptoms or rule.intermittent):
        raise ValueError('a pass has no symptoms and is not intermittent; remove those, or expect "fail"')
    return rule


def _pattern(table: _Table) -> Symptom:
    kind = _choice("kind", {key.lower(): value for key, value in table.items()}.get("kind"), KINDS)
    table = _lowered(table, ("kind", "process", *KINDS[kind].identity)) | {"kind": kind}
    if "resource" in table:
        table["resource"] = _choice("resource", table["resource"], RESOURCES)
    if isinstance(code := table.get("code"), str):
        named = {code.name.lower(): int(code) for code in Code}
        if code.lower() not in named and not re.fullmatch(r"\d{1,20}", code):
            raise ValueError(
                f"`code` is {code!r:.40}; give a whole number or a name such as hipErrorNotReady"
            )
        table["code"] = named[code.lower()] if code.lower() in named else int(code)
    return stored.symptom_from(table)


def _choice(name: str, value: object, choices: Collection[str]) -> str:
    if isinstance(value, str) and value.strip().lower() in choices:
        return value.strip().lower()
    what = "missing" if value is None else f"{value!r:.40}"
    raise ValueError(
        f"`{name}` is {what}; {did_you_mean(str(value or ''), choices)}choose from {', '.join(choices)}"
    )


def _lowered(table: _Table, allowed: Collection[str]) -> _Table:
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise ValueError("a key is there twice, in different letter case; keep one")
    for key in lowered:
        if key not in allowed:
            close = closest(key, allowed)
            cure = f"did you mean `{close}`?" if close else f"the keys are {', '.join(allowed)}"
            raise ValueError(f"unknown key `{key:.60}`; {cure}")
    return lowered


def _day(value: object) -> date:
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    if isinstance(value, str) and (match := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", value.strip())):
        try:
            return date(*map(int, match.groups()))
        except ValueError:
            pass
    raise ValueError(f"`expires` is {value!r:.40}; write the date as YYYY-MM-DD")


def baseline_text(run: Run, stack_description: str) -> str:
    source = one_line(f"the run of {run.started}" if run.started else "a run")
    stack = {key: str(run.environment[key]) for key in _STACK if run.environment.get(key)}
    parts = [f"# A hip-regress baseline, from {source} on\n# {one_line(stack_description)}\n#\n{_GUIDE}\n"]
    parts.append(_as_toml({"format": BASELINE_FORMAT, "stack": stack}))
    for case in run.results:
        parts += [f"\n# {one_line(case.title or case.id)}\n", *_entries(case)]
    return "".join(parts)


def _entries(case: CaseResult) -> Iterator[str]:
    """One for the whole ID if its variants are alike, and one for each variant which that does not cover."""
    rules = {result.name: rule_accepting(result) for result in case.variants}
    ordinary = [rules[result.name] for result in case.variants if not result.control]
    whole = ordinary[0] if ordinary and all(_alike(rule, ordinary[0]) for rule in ordinary) else None
    if whole:
        yield _as_toml({case.id: _table(whole)})
    for variant in case.variants:
        rule = rules[variant.name]
        if rule is None:
            what = one_line(f"{variant.name or case.id}: {variant.summary}")
            yield f"# No entry, for want of a verdict or a symptom. {what}\n"
        elif not whole or not _alike(rule, whole) or (variant.control and whole.expect is Expect.FAIL):
            yield _as_toml({case.id: {"variant": {variant.name: _table(rule)}}})


def _alike(one: Rule | None, other: Rule | None) -> bool:
    return one is not None and other is not None and replace(one, reason="") == replace(other, reason="")


def _table(rule: Rule) -> _Table:
    symptoms = [
        {
            key: value
            for key, value in symptom.to_json().items()
            if key in ("kind", "process", *symptom.identity)
        }
        for symptom in rule.symptoms
    ]
    table = {
        "expect": rule.expect.value,
        "symptoms": symptoms,
        "intermittent": rule.intermittent,
        "anywhere": rule.anywhere,
        "reason": one_line(rule.reason),
    }
    return {key: value for key, value in table.items() if value}
