"""The text of an upstream report, under the headings of ROCm's issue form.

Its reader may have two minutes, so the steps and the chief facts come first.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hip_regress._catalogue.bug import Bug
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.status import describe_on_cuda
from hip_regress._catalogue.steps import calls_of
from hip_regress._catalogue.wording import describe_fix, describe_range, describe_symptoms
from hip_regress._export import steps_of
from hip_regress._reports.evidence import findings, rerun_command
from hip_regress._reports.issue_facts import Known, of_known_bug, of_new_failure, whose_build
from hip_regress._reports.markdown import block, link, plain
from hip_regress._reports.outcomes import variant_summary
from hip_regress._reports.packed_source import Exports
from hip_regress._reports.rerun_script import SCRIPT
from hip_regress._reports.title import title_of
from hip_regress._results.model import CaseResult, VariantResult
from hip_regress._results.stacks import is_virtual
from hip_regress._text import counted
from hip_regress._verdicts.observation import Evidence, Observed
from hip_regress._words import IPC_MODE_VARIABLE, IpcMode

_VIRTUAL = (
    "**This evidence comes from a virtual GPU, not from AMD hardware.** The ROCm libraries are the real "
    "ones, but hip-regress stood in for the kernel driver and the GPU."
)
_STACK_LINES, _UNFOLDED_LINES = 60, 60


class _Public(str):
    """Our catalogue's own words, in which a host called "vm" would only spoil "hip_vm.cpp"."""


@dataclass(frozen=True)
class Subject:
    entry: Entry
    case: CaseResult
    variant: VariantResult
    evidence: Evidence
    environment: dict[str, Any]
    bug: Bug | None  # the case's own, if the failure is one
    known: Known | None  # that bug, or the other ID's that it has met
    is_at_hand: bool = True  # the entry is the case that ran
    lacks: Sequence[str] = ()  # what a private case uses, but the archive does not hold


def issue_text(subject: Subject, exports: Exports, clean: Callable[[str], str]) -> str:
    """`clean` takes names out of what a private case says."""
    symptom, known = subject.variant.symptom, subject.known
    assert symptom
    title = (known and known.bug.title) or title_of(symptom, subject.evidence["timeline"])
    parts = _problem(subject, exports, clean), _steps(subject, exports), _on_record(subject)
    title += f" (hip-regress {subject.entry.id})"
    return fill_form(title, *parts, subject.evidence, subject.environment, clean)


def fill_form(
    title: str,
    problem: Iterable[str],
    steps: Iterable[str],
    on_record: Iterable[str],
    evidence: Evidence,
    environment: dict[str, Any],
    clean: Callable[[str], str] = str,
) -> str:
    """`problem` and `steps` are paragraphs of Markdown, and `on_record` the items of a list."""
    get = _told(environment)
    gpu = f"{get('gpu')} ({get('target')})" + (", not hardware" if is_virtual(environment) else "")
    fields = {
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
    # The warning is not cleaned either, since a host may be called "virtual" or "gpu".
    paragraphs = [_VIRTUAL] if is_virtual(environment) else []
    paragraphs += [text if isinstance(text, _Public) else clean(text) for text in problem]
    fields = {"Problem Description": "\n\n".join(paragraphs), **fields}
    title = f"# [Issue]: {plain(title)}"
    return "\n\n".join([clean(title), *(f"### {name}\n\n{text}" for name, text in fields.items())]) + "\n"


def code(text: str, language: str) -> str:
    """Long steps are folded away, so that the facts below them stay in sight."""
    if (count := len(text.splitlines())) <= _UNFOLDED_LINES:
        return block(text, language)
    return f"<details><summary>The steps ({count} lines)</summary>\n\n{block(text, language)}\n\n</details>"


def fact_list(facts: Iterable[tuple[str, str]], cuda: str, environment: dict[str, Any]) -> str:
    build = f"ROCm {_told(environment)('rocm_version')}: {whose_build(environment)}"
    rows = (*facts, ("CUDA", plain(cuda)), ("Build in this report", plain(build)))
    return "\n".join(f"- **{label}:** {text}" for label, text in rows)


def bisecting(script: str) -> Iterator[str]:
    yield (
        f"With hip-regress installed, `{script}` tests your own build, and exits with 0 if the bug is gone, "
        "1 if it shows, and 125 if there is no verdict. Add `--device amd` to use your own GPU, and see "
        "first that a bad build gives 1 there. With a `build.sh` of yours that installs into `./install`, "
        "and the unpacked archive's folder in `$BUNDLE`:"
    )
    yield block(
        f"git bisect run sh -c './build.sh || exit 125; \"$BUNDLE/{script}\" --runtime ./install'", "sh"
    )


def _problem(subject: Subject, exports: Exports, clean: Callable[[str], str]) -> Iterator[str]:
    entry, variant = subject.entry, subject.variant
    yield f"**Expected:** {plain(entry.title)}."
    yield f"**Observed:** {plain(f'{variant.symptom}, in {_share(variant)}')}."
    if exports.steps:
        yield code(exports.steps, "cpp")
    elif subject.is_at_hand and (steps := steps_of(entry, variant.name)):
        yield "Its steps, in hip-regress's Python, since they have no C++ form:"
        yield code(steps, "python")
    cuda = clean(describe_on_cuda(entry))
    if subject.known and not subject.bug:
        cuda += f"; for {subject.known.entry.id}: {describe_on_cuda(subject.known.entry)}"
    facts = fact_list(_facts(subject, clean), cuda, subject.environment)
    yield _Public(facts) if subject.known and subject.known.entry.is_ours else facts
    if variant.resembles and not subject.known:
        # The note may begin with what the sender's own case has on record.
        alike = "".join(variant.note.rpartition("it resembles ")[1:])
        yield f"**This may be a duplicate:** hip-regress finds that {plain(alike)}."
    yield from (plain(paragraph) for paragraph in entry.story.split("\n\n") if paragraph)
    if len(subject.case.variants) > 1:
        yield "\n".join(f"- {plain(_variant_line(result))}" for result in subject.case.variants)
    yield "Where it failed:"
    yield block("\n".join(findings(subject.evidence)))


def _facts(subject: Subject, clean: Callable[[str], str]) -> Iterator[tuple[str, str]]:
    known, variant = subject.known, subject.variant
    if known is None:
        assert variant.symptom
        yield from of_new_failure(variant.symptom, subject.environment, subject.entry, variant.name)
        return
    if subject.bug is not known.bug:
        effect = f" {clean(subject.bug.cause)}" if subject.bug and subject.bug.cause else ""
        yield "Bug", plain(f"It is that of {known.entry.id}, which has a reproducer of its own.{effect}")
    yield from of_known_bug(known, subject.environment)


def _share(variant: VariantResult) -> str:
    return f"{variant.failures} of {counted(variant.runs, 'run')}"


def _variant_line(variant: VariantResult) -> str:
    said = {Observed.CORRECT: "works", Observed.FAILED: f"{variant.symptom} ({_share(variant)})"}
    name = f"{'Control' if variant.control else 'Variant'} {variant.name!r}"
    return f"{name}: {said.get(variant.observed, f'no verdict ({variant_summary(variant)})')}"


def _steps(subject: Subject, exports: Exports) -> Iterator[str]:
    if exports.program:
        yield f"The attached `{exports.program}` stands alone. It exits with status 1 when the bug shows."
        uses_rocr = any(call.startswith("hsa_") for call in calls_of(subject.entry))
        build = f"hipcc -std=c++17 -pthread {exports.program} -o reproducer{' -lhsa-runtime64' * uses_rocr}"
        yield block(f"{build} && {_invocation(subject)}", "sh")
        yield from (f"`{name}` is {what}." for name, what in exports.others.items())
    else:
        yield plain(f"There is no C++ file: {exports.refusal}.")
    yield "With hip-regress" + (":" if subject.entry.is_ours else ", in the unpacked archive's folder:")
    yield block(rerun_command(subject.evidence), "sh")
    if subject.lacks:
        yield plain(f"The case also uses what the archive does not hold: {', '.join(subject.lacks)}.")
    yield from bisecting(f"evidence/{SCRIPT}")


def _invocation(subject: Subject) -> str:
    """Without these, the program could pass or decline to run on the very stack that has the bug."""
    mode = subject.entry.ipc_mode or (subject.bug and subject.bug.ipc_mode)
    setting = f"{IPC_MODE_VARIABLE}={mode is IpcMode.LEGACY:d} " if mode else ""
    return f"{setting}./reproducer" + " --allow-harmful" * bool(subject.entry.harmful)


def _on_record(subject: Subject) -> Iterator[str]:
    entry = subject.entry
    for bug in entry.known:
        whose = "This bug is" if bug is subject.bug else f"Another failure of {entry.id} is"
        fix = "" if bug is subject.bug else f"; {describe_fix(bug)}"
        yield plain(f"{whose} on record for {describe_range(bug)}: {describe_symptoms(bug)}{fix}")
    if entry.workaround:
        yield plain(f"Workaround: {entry.workaround}")
    if entry.reports:
        yield f"Sources: {', '.join(map(link, entry.reports))}"


def _told(environment: dict[str, Any]) -> Callable[[str], Any]:
    return lambda name: environment.get(name) or "unknown"


def _additions(on_record: Iterable[str], evidence: Evidence, environment: dict[str, Any]) -> Iterator[str]:
    get = _told(environment)
    facts = [
        *on_record,
        plain(f"Driver: {get('driver')} {get('driver_version')}; {get('ipc_mode')} IPC"),
        *(
            plain(f"SHA-256 of {name}: {digest}")
            for name, digest in environment.get("library_hashes", {}).items()
        ),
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
