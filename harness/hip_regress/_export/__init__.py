"""Prints a program: as one standalone C++ file, as a Python case, or as the steps that `show` lists."""

from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.steps import program_of, source_of
from hip_regress._catalogue.variants import Variant
from hip_regress._errors import UsageError
from hip_regress._export.python import python_steps
from hip_regress._export.refusal import NoCppFormError, NotExportableError
from hip_regress._export.source import write_source
from hip_regress._program.recorder import NoProgramError
from hip_regress._release import Release

__all__ = ["NotExportableError", "cpp_steps", "export_source", "steps_of"]

_SCREENFUL = 60


def export_source(entry: Entry, variant: str | None = None, release: Release | None = None) -> str:
    """The C++ file for the variant of that name; by default, for the first that is not a control."""
    chosen = _variant_named(entry, variant)
    try:
        return write_source(entry, chosen, program_of(entry, chosen, release))
    except (NoProgramError, NoCppFormError) as reason:
        raise NotExportableError(
            f"{entry.id} cannot be exported: {reason}; `hip-regress run {entry.id}` runs it as it is"
        ) from None


def cpp_steps(
    entry: Entry, variant: str | None = None, release: Release | None = None, failure: Symptom | None = None
) -> str:
    """The export's steps without its support code. The line at which `failure` shows is marked, if one is."""
    steps = export_source(entry, variant, release).partition("// ==== The case.")[2]
    lines = steps.partition("\nint main(")[0].splitlines()[2:]
    call = getattr(failure, "call", None)
    if len(found := [at for at, line in enumerate(lines) if f"({call}(" in line]) == 1:
        lines[found[0]] += "  // <-- fails here"
    return "\n".join(lines)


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
    cure = f"choose from {names}" if names else "it has no variants, so leave --variant out"
    raise UsageError(f"{entry.id} has no variant {name!r}; {cure}")
