"""JUnit XML: a suite for each stack, and a test case for each ID."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hip_regress._catalogue.catalogue import id_order
from hip_regress._comparison.gate import NO, Decision, Objection
from hip_regress._reports.changes import incompleteness
from hip_regress._reports.outcomes import case_summary, remarks, variant_summary
from hip_regress._reports.terminal import describe_stack, shown_environment
from hip_regress._reports.upgrade import describe_side
from hip_regress._results.model import CaseResult, VariantResult
from hip_regress._results.nights import Column, Night
from hip_regress._text import printable

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(night: Night, decision: Decision) -> str:
    """It has a failure or an error exactly where the decision has an objection."""
    root = Element("testsuites", name="hip-regress")
    # An objection may be about a stack that only the earlier night has.
    for column in dict.fromkeys([*night.columns, *(objection.column for objection in decision.objections)]):
        _suite(root, night, column, decision)
    return as_document(root)


def as_document(root: Element) -> str:
    for element in (*root, root):
        _count(element)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{printable(tostring(root, encoding="unicode"))}\n'


def _suite(root: Element, night: Night, column: Column, decision: Decision) -> None:
    run, name = column.run, night.heading(column)
    suite = SubElement(root, "testsuite", name=name)
    plain = {
        key: value for key, value in shown_environment(run.environment).items() if isinstance(value, str)
    }
    stack = describe_side(column) if column.basis else describe_stack(run.environment)
    _properties(suite, {"stack": stack, **plain})
    cases, excluded = (run.cases, run.excluded) if column in night.columns else ({}, [])
    objections: dict[str, list[Objection]] = {}
    for objection in decision.objections:
        if objection.column is column:
            objections.setdefault(objection.id, []).append(objection)
    for id in sorted({*cases, *excluded, *objections} - {""}, key=id_order):
        test = SubElement(suite, "testcase", classname=name, name=id)
        if id in cases:
            _result(test, cases[id], objections.get(id, []), id in decision.waived)
            continue
        _properties(test, {"id": id})
        if id in objections:
            _object(test, objections[id])
        else:
            SubElement(test, "skipped", type="excluded", message="excluded with --exclude")
    if "" in objections:
        test = SubElement(suite, "testcase", classname=name, name="the run finishes")
        _object(test, objections[""]).text = incompleteness(run)
    if said := remarks(run):
        SubElement(suite, "system-out").text = "\n".join(said)


def _result(test: Element, case: CaseResult, objections: list[Objection], is_waived: bool) -> None:
    test.set("name", f"{case.id} {case.title}".strip())
    test.set("time", f"{sum(variant.seconds for variant in case.variants):.3f}")
    properties = {"id": case.id, "outcome": case.outcome.value}
    message = ": ".join(filter(None, [case.outcome.value, case_summary(case)]))
    if case.decisive.reason:
        properties["reason"] = case.decisive.reason.value
    if is_waived:
        properties["waived"] = "true"
        message += "; it got worse, but the baseline waives that"
    _properties(test, properties)
    if objections:
        element = _object(test, objections)
    elif case.outcome.is_correct:
        return
    else:
        element = SubElement(test, "skipped", message=message)
    element.set("type", case.outcome.value)
    element.text = "\n".join(_variant_line(case, variant) for variant in case.variants)


def _object(test: Element, objections: list[Objection]) -> Element:
    tag = "failure" if any(objection.exit_status == NO for objection in objections) else "error"
    return SubElement(test, tag, message="; ".join(objection.words for objection in objections))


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
