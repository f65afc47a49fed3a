"""Writes a case as one standalone C++ file."""

from hip_regress._catalogue.entry import Entry
from hip_regress._export.refusal import NotExportableError

__all__ = ["NotExportableError", "export_source"]


def export_source(entry: Entry, variant: str | None = None) -> str:
    """The C++ file for the variant of that name; by default, for the first that is not a control."""
    raise NotExportableError(f"{entry.id} cannot be exported: this version has no C++ writer")
