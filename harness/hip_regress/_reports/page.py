"""report.html: one page that needs no other file, and no network."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Container, Sequence
from html import escape
from importlib.resources import files

import jinja2

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import ID_PATTERN
from hip_regress._comparison.changes import Comparison
from hip_regress._comparison.gate import WORSE, Decision
from hip_regress._comparison.upgrade import Upgrade
from hip_regress._reports import exhibit as geometry
from hip_regress._reports import upgrade as upgrade_words
from hip_regress._reports.brevity import FEW_CHANGES, FEW_WORKLOADS
from hip_regress._reports.changes import incompleteness
from hip_regress._reports.exhibit import exhibit
from hip_regress._reports.grid import rows
from hip_regress._reports.outcomes import brief, count_reasons, headline, remarks, tally, variant_summary
from hip_regress._reports.terminal import describe_stack, shown_environment
from hip_regress._reports.workloads import LOOKS, before_and_after, caveat, workload_tables
from hip_regress._results.migrations import case_that_gave
from hip_regress._results.model import CaseResult, VariantResult, WorkloadVerdict
from hip_regress._results.nights import Column, Night, pair
from hip_regress._results.stacks import Difference, all_differences, device_of
from hip_regress._text import printable
from hip_regress._verdicts.verdict import Outcome
from hip_regress._words import DeviceKind

# Each outcome has a shape of its own, so that nothing rests on colour.
_LEGEND = {
    Outcome.PASSED: ("\u2713", "correct, as expected"),
    Outcome.NOT_REPRODUCED: ("\u25cb", "passed, where the failure is intermittent or only reported"),
    Outcome.FIXED: ("\u2605", "was seen to fail on this stack, and passed"),
    Outcome.UNSUPPORTED: (
        "\u2013",
        "a feature is absent, another bug blocks it, it needs --allow-harmful, or it was skipped",
    ),
    Outcome.KNOWN_BUG: ("\u25b2", "fails as on record"),
    Outcome.ERROR: ("?", "no verdict: the harness or the machine failed"),
    Outcome.CHANGED: ("\u2260", "fails, but not as on record"),
    Outcome.REGRESSION: ("\u2715", "fails where no failure is on record"),
}
_DEVICES: dict[str, str] = {
    DeviceKind.VIRTUAL: "Virtual GPU, not hardware",
    DeviceKind.AMD: "AMD GPU",
    DeviceKind.CUDA: "NVIDIA GPU (CUDA)",
}


def page(
    nights: list[Night],
    comparisons: list[Comparison] | None,
    decision: Decision,
    catalogue: Catalogue,
    upgrades: Sequence[Upgrade] = (),
) -> str:
    night = nights[-1]
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = (
        brief,
        before_and_after,
        describe_stack,
        exhibit,
        incompleteness,
        remarks,
        shown_environment,
        tally,
        variant_summary,
    )
    templates.globals |= {helper.__name__: helper for helper in helpers}
    templates.globals |= {
        "legend": _LEGEND,
        "looks": LOOKS,
        "few": {"changes": FEW_CHANGES, "workloads": FEW_WORKLOADS},
        "geometry": geometry,
        "exhibited": _exhibited,
        "when": _when,
    }
    templates.filters["group"] = lambda id: id.partition("-")[0]
    templates.filters["marked_up"] = _marked_up
    script = _source("report.js")
    kinds = dict.fromkeys(device_of(column.run.environment) for column in night.columns)
    cases = [case for column in night.columns for case in column.run.results]
    of_other_cases = {case.id for case in cases if not case_that_gave(catalogue, case.id, case.title)}
    counts = Counter(case.outcome for case in cases)
    devices = {kind: _DEVICES.get(kind, "Unknown device") for kind in kinds}
    if any(column.basis and column.basis.is_expected for column in night.columns):
        devices = {DeviceKind.VIRTUAL.value: "Expected, not run"}
    html = templates.get_template("report.html").render(
        night=night,
        rows=rows(night),
        workloads=workload_tables(night, catalogue),
        caveat=caveat(found for shown in nights for run in shown.runs for found in run.workloads),
        entries={entry.id: entry for entry in catalogue.with_real() if entry.id not in of_other_cases},
        devices=devices,
        counts={outcome: counts[outcome] for outcome in reversed(Outcome) if counts[outcome]},
        reasons=count_reasons(cases),
        decision=decision,
        headline=headline(night.runs, decision, comparisons is not None),
        is_harmful=any(case.gives_wrong_data for case in cases)
        or any(found.verdict is WorkloadVerdict.BROKEN for run in night.runs for found in run.workloads),
        # An upgrade has a section for what got worse.
        objections=[
            objection for objection in decision.objections if not upgrades or objection.topic != WORSE
        ],
        upgrades=upgrades,
        words=upgrade_words,
        catalogue=catalogue,
        objected={objection.id for objection in decision.objections},
        comparisons=comparisons,
        changed={change.id for comparison in comparisons or () for change in comparison.changes},
        history=_history(nights) if len(nights) > 1 + bool(upgrades) else None,
        style=_source("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(html)


def _source(name: str) -> str:
    return (files("hip_regress._reports") / "templates" / name).read_text(encoding="utf-8")


def _marked_up(text: str, linked: Container[str] = ()) -> str:
    """HTML of a text, with its `code` shown as code, and a link for each of these IDs."""

    def markup(found: re.Match[str]) -> str:
        if found[1]:
            return f"<code>{found[1]}</code>"
        return f'<a href="#{found[0]}">{found[0]}</a>' if found[0] in linked else found[0]

    return re.sub(rf"`([^`]+)`|\b{ID_PATTERN}\b", markup, escape(text))


def _history(nights: list[Night]) -> dict[Column, list[tuple[Column, list[Difference]]]]:
    """For each of tonight's columns, its nights from the oldest, and what was new in each environment."""
    lines = {column: [column] for column in nights[-1].columns}
    for earlier in reversed(nights[:-1]):
        heads = {line[0]: line for line in lines.values()}
        for old, new in pair(earlier, Night(earlier.folder, list(heads))):
            if old and new:
                heads[new].insert(0, old)
    return {
        column: [
            (column, all_differences(before.run.environment, column.run.environment))
            for before, column in zip([line[0], *line], line, strict=False)
        ]
        for column, line in lines.items()
    }


def _exhibited(case: CaseResult) -> list[VariantResult]:
    """One variant for each way in which the case fails, the decisive one first."""
    ways: dict[object, VariantResult] = {}
    for variant in (case.decisive, *case.variants):
        if variant.evidence:
            ways.setdefault(variant.symptom and variant.symptom.pattern(), variant)
    return list(ways.values())


def _when(column: Column) -> str:
    if column.basis:
        return "expected, not run" if column.basis.is_expected else f"recorded {column.basis.record.dates}"
    started = column.run.started
    return (
        f"{started[:16].replace('T', ' ')} UTC"
        if started.endswith("+00:00")
        else started or column.folder.name
    )
