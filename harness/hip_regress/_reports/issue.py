"""The text of an upstream report, under the headings of ROCm's issue form."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.status import describe_on_cuda
from hip_regress._catalogue.steps import calls_of
from hip_regress._catalogue.wording import describe_fix, describe_range, describe_sightings, describe_symptoms
from hip_regress._export import steps_of
from hip_regress._reports.evidence import findings, rerun_command
from hip_regress._reports.markdown import block, link, plain
from hip_regress._reports.outcomes import variant_summary
from hip_regress._results.model import CaseResult, VariantResult
from hip_regress._results.stacks import is_virtual
from hip_regress._text import counted
from hip_regress._verdicts.observation import Evidence, Observed
from hip_regress._words import Build

_VIRTUAL = (
    "**This evidence comes from a virtual GPU, not from AMD hardware.** The ROCm libraries are the real "
    "ones, but hip-regress stood in for the kernel driver and the GPU."
)
_STACK_LINES = 60


@dataclass(frozen=True)
class Subject:
    entry: Entry
    case: CaseResult
    variant: VariantResult
    evidence: Evidence
    environment: dict[str, Any]
    is_at_hand: bool = True  # the entry is the case that ran
    lacks: Sequence[str] = ()  # what a private case uses, but the archive does not hold


def issue_text(subject: Subject, source_name: str | None, refusal: str, clean: Callable[[str], str]) -> str:
    """`source_name` is the C++ file's; without one, `refusal` says why. `clean` takes names out."""
    title = f"{subject.variant.symptom} (hip-regress {subject.entry.id})"
    parts = _problem(subject), _steps(subject, source_name, refusal), _on_record(subject.entry)
    return fill_form(title, *parts, subject.evidence, subject.environment, clean)


def fill_form(
    title: str,
    problem: Iterable[str],
    steps: Iterable[str],
    on_record: Iterable[str],
    evidence: Evidence,
    environment: dict[str, Any],
    clean: Callable[[str], str],
) -> str:
    """`problem` and `steps` are paragraphs of Markdown, and `on_record` the items of a list."""
    get = _told(environment)
    gpu = f"{get('gpu')} ({get('target')})" + (", not hardware" if is_virtual(environment) else "")
    fields = {
        "Problem Description": "\n\n".join(problem),
        "Operating System": plain(f"{evidence.get('system', 'Linux')}, kernel {get('kernel')}"),
        "CPU": plain(evidence.get("cpu", "not recorded")),
        "GPU": plain(gpu),
        "ROCm Version": plain(f"ROCm {get('rocm_version')} (HIP {get('hip_version')})"),
        "ROCm Component": "HIP",
        "Steps to Reproduce": "\n\n".join(steps),
        "(Optional for Linux users) Output of /opt/rocm/bin/rocminfo --support": "Not collected.",
        "Additional Information": "\n\n".join(_additions(on_record, evidence, environment)),
    }
    fields = {name: clean(text) for name, text in fields.items()}
    if is_virtual(environment):  # after the cleaning, since a host may be called "virtual" or "gpu"
        fields["Problem Description"] = f"{_VIRTUAL}\n\n{fields['Problem Description']}"
    title = f"# [Issue]: {plain(title)}"
    return "\n\n".join([clean(title), *(f"### {name}\n\n{text}" for name, text in fields.items())]) + "\n"


def _problem(subject: Subject) -> Iterator[str]:
    entry, variant = subject.entry, subject.variant
    yield f"**Expected:** {plain(entry.title)}."
    yield from (plain(paragraph) for paragraph in entry.story.split("\n\n") if paragraph)
    yield f"**Observed:** {plain(f'{variant.symptom}, in {_share(variant)}')}."
    if variant.resembles:
        yield f"**This may be a duplicate:** in hip-regress's catalogue, {plain(variant.note)}."
    yield block("\n".join(findings(subject.evidence)))
    if len(subject.case.variants) > 1:
        yield "\n".join(f"- {plain(_variant_line(result))}" for result in subject.case.variants)
    yield f"**Reference:** {plain(describe_on_cuda(entry))}."


def _share(variant: VariantResult) -> str:
    return f"{variant.failures} of {counted(variant.runs, 'run')}"


def _variant_line(variant: VariantResult) -> str:
    said = {Observed.CORRECT: "works", Observed.FAILED: f"{variant.symptom} ({_share(variant)})"}
    name = f"{'Control' if variant.control else 'Variant'} {variant.name!r}"
    return f"{name}: {said.get(variant.observed, f'no verdict ({variant_summary(variant)})')}"


def _steps(subject: Subject, source_name: str | None, refusal: str) -> Iterator[str]:
    if source_name:
        yield f"The attached `{source_name}` stands alone. It exits with status 1 when the bug shows."
        uses_rocr = any(call.startswith("hsa_") for call in calls_of(subject.entry))
        rocr = " -lhsa-runtime64" if uses_rocr else ""
        yield block(f"hipcc -std=c++17 -pthread {source_name} -o reproducer{rocr} && ./reproducer", "sh")
    else:
        yield plain(f"There is no C++ file: {refusal}.")
    yield "With hip-regress" + (":" if subject.entry.is_ours else ", in the unpacked archive's folder:")
    yield block(rerun_command(subject.evidence), "sh")
    if subject.lacks:
        yield plain(f"The case also uses what the archive does not hold: {', '.join(subject.lacks)}.")
    if subject.is_at_hand and (steps := steps_of(subject.entry, subject.variant.name)):
        yield "Its steps:"
        yield block(steps, "python")


def _on_record(entry: Entry) -> list[str]:
    return [
        *(
            plain(
                f"On record for {describe_range(bug)}: {describe_symptoms(bug)} "
                f"({describe_sightings(entry, bug)}); {describe_fix(bug)}"
            )
            + (f", {link(bug.fix)}" if bug.fix else "")
            for bug in entry.known
        ),
        *(plain(f"Cause on record: {bug.cause}") for bug in entry.known if bug.cause),
        *dict.fromkeys(
            f"First bad commit: {link(bug.introduced_by)}" for bug in entry.known if bug.introduced_by
        ),
        *([plain(f"Workaround: {entry.workaround}")] if entry.workaround else []),
        *([f"Sources: {', '.join(map(link, entry.reports))}"] if entry.reports else []),
    ]


def _told(environment: dict[str, Any]) -> Callable[[str], Any]:
    return lambda name: environment.get(name) or "unknown"


def _additions(on_record: Iterable[str], evidence: Evidence, environment: dict[str, Any]) -> Iterator[str]:
    get = _told(environment)
    facts = [
        plain(f"Driver: {get('driver')} {get('driver_version')}; {get('ipc_mode')} IPC"),
        *(["ROCr was built with assertions on"] if get("build") == Build.ASSERTIONS else []),
        *(
            plain(f"SHA-256 of {name}: {digest}")
            for name, digest in environment.get("library_hashes", {}).items()
        ),
        *on_record,
    ]
    yield "\n".join(f"- {fact}" for fact in facts)
    if variables := evidence["variables"]:
        yield "GPU-related environment variables:"
        yield block("\n".join(f"{name}={value}" for name, value in variables.items()))
    for process in evidence["processes"]:
        if process["stacks"] and process["name"] == evidence.get("culprit"):
            yield plain(f"The stacks of {process['name']} begin:")
            yield block("\n".join(line[:200] for line in process["stacks"].splitlines()[:_STACK_LINES]))
    yield plain(
        f"The attached archive has all the evidence. Written by hip-regress {get('hip_regress')}, "
        "with user names, host names and local paths left out."
    )
