"""A case as a bundle carries it: its files if it is private, and a command that works on another machine."""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from hip_regress._calls.symptoms import Wrong
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._comparison.sought import Sought
from hip_regress._privacy import Anonymiser, is_public_path
from hip_regress._reports.rerun_script import OWN_BUILD
from hip_regress._results.model import CaseResult
from hip_regress._results.sources import TOP, sources_of, words_of_code
from hip_regress._session.options import PYTEST_PREFIX, STACK_OPTIONS, Options
from hip_regress._text import printable
from hip_regress._verdicts.observation import Sources

_OF_THIS_MACHINE = ("gpu", "lock_dir")


def checked(sources: Sources) -> Sources:
    """A results folder may be someone else's, and its names become those of an archive's members."""
    for name, text in sources["files"].items():
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or type(text) is not str:
            raise ValueError(f"it has a file {name}")
    return sources


def merged(copies: list[Sources]) -> Sources:
    """Each variant may load its own kernels."""
    files = {name: text for copy in reversed(copies) for name, text in copy["files"].items()}
    return copies[0] | {"files": files, "lacks": sorted({name for copy in copies for name in copy["lacks"]})}


def is_as_it_ran(entry: Entry, catalogue: Catalogue, ran: Sources) -> bool:
    """Only then may today's case speak for the run, in the C++ file and the steps."""
    places = (folder / ".." / name for folder in catalogue.folders for name in ran["files"])
    inside = (folder / name.partition("/")[2] for folder in catalogue.folders for name in ran["files"])
    kernels = [path for path in (*places, *inside) if path.suffix != ".py" and path.is_file()]
    return {*sources_of(entry, catalogue, kernels)["files"].values()} <= {*ran["files"].values()}


def absent_entry(case: CaseResult) -> Entry:
    """Stands for a case that has changed or gone. The run's copy is never imported, since it is code."""
    nothing = dict.fromkeys(("driver", "ipc_mode", "vram", "harmful", "harmful_before", "no_cuda_reference"))
    return Entry(case.id, lambda: None, Path(TOP), case.title, story="", gpus=1, **nothing)  # type: ignore[arg-type]


def cleaned_files(sources: Sources, names: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The files, and the private names that they keep because the code would not run without."""
    files = sources["files"]
    code = " ".join([*files, *(word for name, text in files.items() for word in words_of_code(name, text))])
    kept = [name for name in names if Anonymiser({name: ""}).text(code) != code]
    anonymiser = Anonymiser({name: stand_in for name, stand_in in names.items() if name not in kept})
    return {
        printable(name): "\f".join(map(printable, anonymiser.source(text).split("\f")))
        for name, text in files.items()
    }, kept


def naming_as_packed(
    entry: Entry | None, packed: dict[str, str], anonymiser: Anonymiser
) -> Callable[[str], str]:
    """Cleans the name of a variant or a value, unless the case that the recipient runs spells it out."""
    public = list(packed.values())
    if entry and entry.is_ours:
        public += [variant.name for variant in entry.variants]
        public += [getattr(symptom, "what", None) or "" for bug in entry.known for symptom in bug.symptoms]
    return lambda name: name if any(name in text for text in public) else anonymiser.text(name)


def portable_sought(sought: Sought, clean: Callable[[str], str]) -> Sought:
    """`clean` gives a name as the packed case will give it."""
    return replace(
        sought,
        symptoms=tuple(
            replace(symptom, what=clean(symptom.what))
            if isinstance(symptom, Wrong) and symptom.what
            else symptom
            for symptom in sought.symptoms
        ),
        variant=clean(sought.variant),
        variants=tuple(map(clean, sought.variants)),
    )


def portable_command(command: str, id: str, sources: Sources | None) -> str:
    """The run's command, for the top of the unpacked archive."""
    words = (word.replace(f"--{PYTEST_PREFIX}", "--", 1) for word in shlex.split(command))
    options = Options.parse(words, "the command in the evidence")
    runtime = options.runtime or ""
    if not (re.fullmatch(r"[0-9.]*|latest", runtime) or is_public_path(runtime)):
        options = replace(options, runtime=OWN_BUILD)
    names = [name for name in (*STACK_OPTIONS, "repeat", "allow_harmful") if name not in _OF_THIS_MACHINE]
    if sources and "pytest" in sources:
        start = ["pytest", sources["pytest"], f"--rootdir={TOP}", f"--{PYTEST_PREFIX}id", id]
        if folders := sources.get("import_from"):
            start[:0] = "env", f"PYTHONPATH={':'.join(folders)}"
        flags = options.arguments(PYTEST_PREFIX, names)
    else:
        start = ["hip-regress", "run", id]
        flags = [*options.arguments(names=names), *([f"--cases={TOP}"] if sources else [])]
    parts = (*start, *(word for flag in flags for word in flag.split("=", 1)))
    return " ".join(word if word == OWN_BUILD else shlex.quote(word) for word in parts)
