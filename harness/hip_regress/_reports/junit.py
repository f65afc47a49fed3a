"""JUnit XML: a suite for each stack, and a test case for each ID."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hip_regress._reports.changes import incompleteness
from hip_regress._reports.outcomes import case_summary, variant_summary
from hip_regress._reports.terminal import describe_stack, shown_environment
from hip_regress._results.model import CaseResult, VariantResult
from hip_regress._results.nights import Column, Night
from hip_regress._results.verdict import Outcome
from hip_regress._text import printable

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(night: Night) -> str:
    root = Element("testsuites", name="hip-regress")
    for column in night.columns:
        _suite(root, column, night.heading(column))
    _count(root)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{printable(tostring(root, encoding="unicode"))}\n'


def _suite(root: Element, column: Column, name: str) -> None:
    run = column.run
    suite = SubElement(root, "testsuite", name=name)
    plain = {
        key: value for key, value in shown_environment(run.environment).items() if isinstance(value, str)
    }
    _properties(suite, {"stack": describe_stack(run.environment), **plain})
    for case in run.results:
        _case(suite, case, name, run.rejects(case))
    if why := incompleteness(run):
        test = SubElement(suite, "testcase", classname=name, name="the run finishes")
        SubElement(test, "error", message=f"the run {why}")
    _count(suite)


def _case(suite: Element, case: CaseResult, stack: str, rejected: bool) -> None:
    seconds = sum(variant.seconds for variant in case.variants)
    name = f"{case.id} {case.title}".strip()
    test = SubElement(suite, "testcase", classname=stack, name=name, time=f"{seconds:.3f}")
    _properties(test, {"id": case.id, "outcome": case.outcome.value})
    if rejected:
        tag = "failure"
    elif case.outcome.is_correct:
        return
    else:
        tag = "error" if case.outcome is Outcome.ERROR else "skipped"
    element = SubElement(test, tag, type=case.outcome.value, message=f"{case.outcome}: {case_summary(case)}")
    element.text = "\n".join(_variant_line(case, each) for each in case.variants)


def _variant_line(case: CaseResult, variant: VariantResult) -> str:
    line = ": ".join(filter(None, [variant.name or case.id, variant.outcome.value, variant_summary(variant)]))
    return f"{line} (evidence: {variant.evidence})" if variant.evidence else line


def _properties(parent: Element, values: dict[str, str]) -> None:
    properties = SubElement(parent, "properties")
    for name, value in values.items():
        SubElement(properties, "property", name=name, value=value)


def _count(element: Element) -> None:
    element.set("tests", str(len(element.findall(".//testcase"))))
    for name, tag in _COUNTED.items():
        element.set(name, str(len(element.findall(f".//testcase/{tag}"))))
