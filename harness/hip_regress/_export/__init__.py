"""Writes a case as one standalone C++ file."""

from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.variants import Variant
from hip_regress._errors import UsageError
from hip_regress._export.refusal import NotExportableError
from hip_regress._export.source import write_source

__all__ = ["NotExportableError", "export_source"]


def export_source(entry: Entry, variant: str | None = None) -> str:
    """The C++ file for the variant of that name; by default, for the first that is not a control."""
    return write_source(entry, _variant_named(entry, variant))


def _variant_named(entry: Entry, name: str | None) -> Variant:
    if name is None:
        return min(entry.variants, key=lambda variant: variant.is_control)
    for variant in entry.variants:
        if variant.name == name:
            return variant
    names = ", ".join(repr(variant.name) for variant in entry.variants if variant.name)
    cure = f"choose from {names}" if names else "it has no variants, so leave --variant out"
    raise UsageError(f"{entry.id} has no variant {name!r}; {cure}")
