"""A check's outcome for programs: check.json, JUnit, SARIF, and the cases of its bugs."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement

from hip_regress._check.outcome import Finding, Group, Kind, Outcome, Run
from hip_regress._check.summary import markdown
from hip_regress._files import write_files
from hip_regress._package import own_version
from hip_regress._reports.junit import as_document
from hip_regress._reports.terminal import describe_stack

CHECK = "check.json"
NAMES = (CHECK, "junit.xml", "summary.md", "check.sarif", "cases")
_FORMAT = 1


def record_of(outcome: Outcome) -> dict[str, Any]:
    return {"format": _FORMAT, "runs": [run.to_json() for run in outcome.runs], "stale": list(outcome.stale)}


def write_folder(folder: Path, outcome: Outcome) -> None:
    record = record_of(outcome)
    texts = (_as_json(record), _junit(outcome), markdown(outcome), _as_json(_sarif(outcome)))
    write_files(folder, _cases(outcome) | dict(zip(NAMES, texts, strict=False)))


def _as_json(record: dict[str, Any]) -> str:
    return json.dumps(record, indent=1) + "\n"


def _cases(outcome: Outcome) -> dict[str, str]:
    found = {
        finding.reproducer.program.renumbered(): (finding.reproducer, finding, run)
        for run in outcome.runs
        for finding in run.findings
        if finding.reproducer
    }
    return dict(
        reproducer.as_file(number, run.environment, finding.to_json()["id"])
        for number, (reproducer, finding, run) in enumerate(found.values(), 1)
    )


def _junit(outcome: Outcome) -> str:
    """It has a failure or an error exactly where the check has a reason not to exit with 0."""
    root = Element("testsuites", name="hip-regress check")
    for heading, run in zip(outcome.headings, outcome.runs, strict=True):
        suite = SubElement(root, "testsuite", name=f"ROCm {heading}")
        SubElement(
            SubElement(suite, "properties"), "property", name="stack", value=describe_stack(run.environment)
        )
        for test in (*(test for test in outcome.tests if test in run.tests or run.findings_of(test)), None):
            _test_case(
                SubElement(suite, "testcase", classname=f"ROCm {heading}", name=test or "the command"),
                run,
                test,
            )
    return as_document(root)


def _test_case(element: Element, run: Run, test: str | None) -> None:
    has_failed = run.exit_status != 0 and (test is None or run.tests.get(test) == "failed")
    findings = [finding for finding in run.findings_of(test) if finding.fails]
    if has_failed or findings:
        names = ["it failed"] * has_failed + [f"{finding.kind.value} {finding.name}" for finding in findings]
        SubElement(element, "failure", message="; ".join(names)).text = "\n".join(map(_message, findings))
    elif test is None and run.gaps:
        SubElement(element, "error", message="; ".join(run.gaps))
    elif test and run.tests.get(test) != "passed":
        SubElement(element, "skipped", message=run.tests.get(test, "unknown"))


def _message(finding: Finding) -> str:
    place = f" ({finding.origin.where})" if finding.origin.where else ""
    return f"{finding.name}{place}: {finding.words.removesuffix('.')}. {finding.advice}".strip()


def _sarif(outcome: Outcome) -> dict[str, Any]:
    shown = {id(finding) for finding in outcome.exposures if not finding.is_past}
    groups = [
        group
        for group in outcome.grouped(*Kind)
        if group.first.kind is not Kind.EXPOSURE or id(group.first) in shown
    ]
    rules = {
        finding.name: {"id": finding.name, "shortDescription": {"text": finding.title}}
        | ({"helpUri": finding.link} if finding.link else {})
        for finding in (group.first for group in groups)
    }
    driver = {"name": "hip-regress", "version": own_version(), "rules": list(rules.values())}
    return {"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": [*map(_result, groups)]}]}


def _result(group: Group) -> dict[str, Any]:
    finding, tests = group.first, ", ".join(list(filter(None, group.tests))[:3])
    seen = f" Seen on ROCm {', '.join(group.stacks)}" + (f", in {tests}." if tests else ".")
    text = _message(finding) + ("" if finding.kind is Kind.EXPOSURE else seen)
    return {
        "ruleId": finding.name,
        "level": "error" if finding.fails else "note",
        # Square brackets would begin a link, and curly ones a placeholder.
        "message": {
            "text": text.translate({ord("["): r"\[", ord("]"): r"\]", ord("{"): "{{", ord("}"): "}}"})
        },
        "locations": [_location(finding)],
        "suppressions": [{"kind": "external", "justification": finding.accepted}] if finding.accepted else [],
    }


def _location(finding: Finding) -> dict[str, Any]:
    """Code scanning wants a path from the top of the repository, and refuses a result that has none."""
    here = Path.cwd()
    top = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    inside = (place for place in finding.origin.places if place.path and place.path.is_relative_to(top))
    place = next(inside, None)
    path = place.path if place and place.path else here / (finding.origin.test or "").partition("::")[0]
    uri = quote(
        path.relative_to(top).as_posix() if path.is_relative_to(top) else ".", errors="surrogateescape"
    )
    region = {"startLine": (place and place.line) or 1}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
