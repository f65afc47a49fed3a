"""A case as C++, as a bundle carries it."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from hip_regress._catalogue.entry import Entry
from hip_regress._export import NotExportableError, control_of, cpp_steps, export_hip_test, export_source
from hip_regress._privacy import Anonymiser
from hip_regress._release import Release
from hip_regress._results.model import Environment, VariantResult

_NOT_AT_HAND = "`hip-regress export {} --cases cases` writes one from the copy of the case in the archive"


@dataclass(frozen=True)
class Exports:
    files: dict[str, str] = field(default_factory=dict)
    steps: str = ""
    program: str = ""  # the name of the file that shows the failure
    others: dict[str, str] = field(default_factory=dict)  # what each further file is, by its name
    refusal: str = ""  # why there is no program


def exports_of(
    entry: Entry | None, id: str, result: VariantResult, environment: Environment, anonymiser: Anonymiser
) -> Exports:
    """There is no `entry` if the case has changed or gone since the run."""
    if entry is None:
        return Exports(refusal=_NOT_AT_HAND.format(id))
    stem, variant = id.lower().replace("-", "_"), result.name or None
    release = Release.at_start_of(str(environment.get("rocm_version")))
    try:
        files = {f"{stem}.cpp": export_source(entry, variant, release)}
        steps = cpp_steps(entry, variant, release, result.symptom)
    except NotExportableError as error:
        return Exports(refusal=str(error))
    forms: dict[str, tuple[Callable[..., str], str | None, str]] = {
        f"{stem}_hip_test.cc": (export_hip_test, variant, "the same as a test for hip-tests")
    }
    if not result.control and any(other.is_control for other in entry.variants):
        what = "its control, a like program that should pass"
        file = f"{stem}_control.cpp"
        forms = {file: (partial(export_source, file=file), control_of(entry, variant), what), **forms}
    others = {}
    for name, (export, chosen, what) in forms.items():
        with contextlib.suppress(NotExportableError):
            files[name], others[name] = export(entry, chosen, release), what
    # Ours are public text, in which a user called "worker" would only break the code.
    if not entry.is_ours:
        files = {name: anonymiser.source(text) for name, text in files.items()}
    return Exports(files, steps, f"{stem}.cpp", others)
