"""Reads a baseline file, however an editor saved it."""

import codecs
import difflib
import re
import sys
from collections.abc import Collection, Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Any

from hip_regress._calls.constants import Code
from hip_regress._calls.symptoms import KINDS, RESOURCES, Symptom
from hip_regress._catalogue.catalogue import OWN_GROUPS, Catalogue
from hip_regress._catalogue.entry import ID_PATTERN
from hip_regress._catalogue.select import normal_id
from hip_regress._errors import UsageError
from hip_regress._results.baseline import Baseline, Rule
from hip_regress._results.fields import symptom_from, take, take_choice, take_list
from hip_regress._results.model import Slot
from hip_regress._units import MiB, format_bytes

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

BASELINE_FORMAT = 1
_LARGEST = MiB
_KEYS = ("expect", "reason", "symptoms", "intermittent", "anywhere", "expires")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST + 1)
    except OSError as error:
        raise UsageError(
            f"cannot read the baseline {path}: {error.strerror}; `hip-regress baseline DIR` writes one"
        ) from error
    if len(data) > _LARGEST:
        raise UsageError(
            f"{path} is too large for a baseline (over {format_bytes(_LARGEST)}); check the path"
        )
    try:
        text = data.decode(
            "utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
        )
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")  # only reasons and comments are free text
    if "\0" in text:
        raise UsageError(f"{path} is not a text file; save the baseline as UTF-8")
    return re.sub(r"\r+\n?", "\n", text)


def parse(name: str, text: str, catalogue: Catalogue) -> Baseline:
    tables = _tables(name, text)
    rules: dict[Slot, Rule] = {}
    stack, seen = {}, set()
    for key, table in tables.items():
        try:
            if key.lower() == "format":
                if take(tables, key, int) > BASELINE_FORMAT:
                    raise ValueError(f"{table} is newer than {BASELINE_FORMAT}; upgrade hip-regress")
            elif key.lower() == "stack":
                stack = take(tables, key, dict)
            elif (id := _id(key, catalogue)) in seen:
                raise ValueError(f"{id} has two entries; keep one")
            else:
                seen.add(id)
                rules.update(_rules(id, take(tables, key, dict), catalogue))
        except ValueError as error:
            raise UsageError(f"{name}, entry [{key:.60}]: {error}") from None
    if not rules:
        raise UsageError(f"{name} has no entries; `hip-regress baseline DIR` writes a baseline")
    return Baseline(Path(name).name, rules, stack)


def _tables(name: str, text: str) -> dict[str, Any]:
    try:
        return dict(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        if "\xa0" in text:  # as web pages and chats paste a space
            return _tables(name, text.replace("\xa0", " "))
        line = re.search(r"at line ([0-9]+)", str(error))
        above = "\n".join(text.split("\n")[: int(line[1]) if line else None])
        headers = re.findall(r"^[ \t]*(\[[^\]\n]{1,100}\])", above, re.MULTILINE)
        where = f"{name}, entry {headers[-1]}" if headers else name
        raise UsageError(f"{where}: not valid TOML: {error!s:.200}") from None


def _id(key: str, catalogue: Catalogue) -> str:
    id = normal_id(key)
    if not re.fullmatch(ID_PATTERN, id):
        raise ValueError("this is not an ID; begin each entry with a line such as [IPC-001]")
    # Other prefixes may be private cases that this run was not given.
    if id.partition("-")[0] in OWN_GROUPS and catalogue.get(id) is None:
        raise ValueError(f"there is no {id}; `hip-regress list` shows the IDs")
    return id


def _rules(id: str, table: dict[str, Any], catalogue: Catalogue) -> Iterator[tuple[Slot, Rule]]:
    table = _lowered(table, (*_KEYS, "variant"))
    variants = take(table, "variant", dict, {})
    if table.keys() - {"variant"} or not variants:
        yield Slot(id, ""), _rule(table)
    entry = catalogue.get(id)
    spelt = {variant.name.casefold(): variant.name for variant in entry.variants} if entry else {}
    if len({name.strip().casefold() for name in variants}) < len(variants):
        raise ValueError("a variant has two entries; keep one")
    for name in variants:
        try:
            rule = _rule(_lowered(take(variants, name, dict), _KEYS))
        except ValueError as error:
            raise ValueError(f"in the variant {name!r:.60}, {error}") from None
        yield Slot(id, spelt.get(name.strip().casefold(), name)), rule


def _rule(table: dict[str, Any]) -> Rule:
    expect = _choice(table, "expect", ("pass", "fail", "unsupported"))
    if isinstance(table.get("symptoms"), dict):
        table["symptoms"] = [table["symptoms"]]
    rule = Rule(
        expect,
        take(table, "reason", str, "").strip(),
        tuple(map(_pattern, take_list(table, "symptoms", dict))),
        take(table, "intermittent", bool, False),
        take(table, "anywhere", bool, False),
        _day(table["expires"]) if "expires" in table else None,
    )
    if expect != "pass" and not rule.reason:
        raise ValueError('`reason` is missing; say why this is accepted, as in reason = "waiting for 7.2"')
    if expect == "fail" and not rule.symptoms:
        raise ValueError('`symptoms` is missing; say how it fails, as in symptoms = [{ kind = "hang" }]')
    if expect == "pass" and (rule.symptoms or rule.intermittent):
        raise ValueError('a pass has no symptoms and is not intermittent; remove those, or expect "fail"')
    return rule


def _pattern(table: dict[str, Any]) -> Symptom:
    kind = _choice({key.lower(): value for key, value in table.items()}, "kind", KINDS)
    table = _lowered(table, ("kind", "process", *KINDS[kind].identity)) | {"kind": kind}
    if "resource" in table:
        table["resource"] = _choice(table, "resource", RESOURCES)
    if isinstance(code := table.get("code"), str):
        named = {each.name.lower(): int(each) for each in Code}
        table["code"] = int(code) if code.isdecimal() else named.get(code.lower(), code)
    return symptom_from(table)


def _choice(table: dict[str, Any], name: str, choices: Collection[str]) -> str:
    return str(take_choice({name: take(table, name, str).strip().lower()}, name, choices))


def _lowered(table: dict[str, Any], allowed: Collection[str]) -> dict[str, Any]:
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise ValueError("a key is there twice, in different letter case; keep one")
    for key in lowered:
        if key not in allowed:
            close = difflib.get_close_matches(key, allowed, n=1)
            cure = f"did you mean `{close[0]}`?" if close else f"the keys are {', '.join(allowed)}"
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
