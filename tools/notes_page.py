"""docs/reference/notes.md: what a case says of itself, from the docstrings of the names that say it."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import hip_regress
from hip_regress._calls.symptoms import KINDS
from hip_regress._reports.markdown import table
from tools.typed_api import NOTICE

_INTRODUCTION = f"""\
# Notes on a case

<!-- {NOTICE} -->

These names say what a case needs, and what is known of it. All can be imported from `hip_regress`, and
[Write a reproducer](../guides/write-a-reproducer.md) shows them in use."""
_NAMES = ("reproducer", "variants", "control", "case_notes", "Bug", "When", "workload")
_SYMPTOMS = "## Symptoms\n\nA symptom says how a case fails. A field that you leave out matches anything."


def notes_page() -> str:
    sections = (part for name in _NAMES for part in _section(getattr(hip_regress, name)))
    symptoms = (
        [f"`{kind.__name__}({', '.join(kind.identity)})`", " ".join(str(kind.__doc__).split())]
        for kind in KINDS.values()
    )
    return "\n\n".join([_INTRODUCTION, *sections, _SYMPTOMS, table(["Symptom", "Meaning"], symptoms)]) + "\n"


def _section(named: Any) -> Iterator[str]:
    text, _, arguments = (inspect.getdoc(named) or "").partition("\n\nArgs:\n")
    yield from (f"## {named.__name__}", text)
    meanings = dict(re.findall(r"^    (\w[\w, ]*): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE))
    if not meanings:
        return
    if strays := {*", ".join(meanings).split(", ")} ^ {*inspect.signature(named).parameters}:
        raise ValueError(f"{named.__name__}'s docstring and signature disagree on {sorted(strays)}")
    rows = ([re.sub(r"\w+", r"`\g<0>`", names), " ".join(words.split())] for names, words in meanings.items())
    yield table(["Argument", "Meaning"], rows)
