"""Prints a program: as plain C++, as a test for hip-tests, as a Python case, or as the steps of `show`."""

import re
from collections.abc import Callable
from functools import partial

from hip_regress._calls.program import Program
from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.steps import program_of, source_of
from hip_regress._catalogue.variants import Variant
from hip_regress._errors import UsageError
from hip_regress._export.hip_tests import write_hip_test
from hip_regress._export.python import python_steps
from hip_regress._export.refusal import NoCppFormError, NotExportableError
from hip_regress._export.source import write_source, write_steps
from hip_regress._program.recorder import NoProgramError
from hip_regress._release import Release
from hip_regress._spelling import did_you_mean

__all__ = [
    "NotExportableError",
    "control_of",
    "cpp_steps",
    "export_hip_test",
    "export_source",
    "steps_in",
    "steps_of",
]

_SCREENFUL = 60


def export_source(
    entry: Entry, variant: str | None = None, release: Release | None = None, file: str | None = None
) -> str:
    """The C++ file for the variant of that name; by default, for the first that is not a control.

    `file` is where it will be written, which its build command names.
    """
    return _written(partial(write_source, file=file), entry, variant, release)


def export_hip_test(entry: Entry, variant: str | None = None, release: Release | None = None) -> str:
    """The same as a test for AMD's hip-tests."""
    return _written(write_hip_test, entry, variant, release)


def cpp_steps(
    entry: Entry, variant: str | None = None, release: Release | None = None, failure: Symptom | None = None
) -> str:
    """The export's steps without its support code. The line at which `failure` shows is marked, if one is."""
    return _written(lambda entry, _, program: write_steps(entry, program, failure), entry, variant, release)


def steps_in(source: str) -> str:
    """The same, cut from a file that any release has exported."""
    return (
        "\n\n".join(re.findall(r"(?ms)^void (?:steps|\w+_process)\(\) \{(?:\}|$.*?^\})$", source)) or source
    )


def control_of(entry: Entry, variant: str | None = None) -> str:
    """The name of the control that differs least from that variant."""
    labels = set(_variant_named(entry, variant).labels)
    controls = [other for other in entry.variants if other.is_control]
    if not controls:
        raise UsageError(f"{entry.id} has no control; leave --control out")
    return max(controls, key=lambda control: len(labels.intersection(control.labels))).name


def _written(
    write: Callable[[Entry, Variant, Program], str],
    entry: Entry,
    variant: str | None,
    release: Release | None,
) -> str:
    chosen = _variant_named(entry, variant)
    try:
        return write(entry, chosen, program_of(entry, chosen, release))
    except (NoProgramError, NoCppFormError) as reason:
        raise NotExportableError(
            f"{entry.id} cannot be exported: {reason}; `hip-regress run {entry.id}` runs it as it is"
        ) from None


def steps_of(entry: Entry, variant: str | None = None) -> str:
    """A variant's steps, for people. Where it has no program, or its loops make a long one, its source."""
    try:
        chosen = _variant_named(entry, variant)  # stored results may name one that has gone
        lines = python_steps(program_of(entry, chosen))
    except (NoProgramError, UsageError):
        return source_of(entry)
    if not 0 < len(lines) <= _SCREENFUL and (source := source_of(entry)):
        return source
    return "\n".join([f"# the variant {chosen.name!r}", *lines] if chosen.name else lines)


def _variant_named(entry: Entry, name: str | None) -> Variant:
    if name is None:
        return min(entry.variants, key=lambda variant: variant.is_control)
    for variant in entry.variants:
        if variant.name == name:
            return variant
    names = ", ".join(repr(variant.name) for variant in entry.variants if variant.name)
    guess = did_you_mean(name, (repr(variant.name) for variant in entry.variants if variant.name))
    cure = f"{guess}choose from {names}" if names else "it has no variants, so leave --variant out"
    raise UsageError(f"{entry.id} has no variant {name!r}; {cure}")
