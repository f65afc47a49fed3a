"""The comment that opens an exported file: what it shows, and how to build and run it."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from hip_regress._catalogue.bug import Bug, bugs_of
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.variants import Variant
from hip_regress._catalogue.wording import describe_fix, describe_range, describe_sightings
from hip_regress._devices.virtual.config import MODELS
from hip_regress._export.text import comment
from hip_regress._runtimes.targets import FIRST_RELEASES
from hip_regress._words import IPC_MODE_VARIABLE, IpcMode


class Features(NamedTuple):
    """What in a program bears on how it is built and run."""

    has_kernel: bool
    uses_rocr: bool
    waits_for_frees: bool


def header(entry: Entry, variant: Variant, features: Features) -> list[str]:
    file = entry.id.lower().replace("-", "_")
    # Left alone, hipcc builds for the GPU that it sees, and for gfx906 if it sees none. An old hipcc would
    # refuse a later target.
    known = (model.target for model in MODELS.values() if model.target not in FIRST_RELEASES)
    targets = f" --offload-arch={','.join(known)}"
    rocr = " -lhsa-runtime64" if features.uses_rocr else ""
    commands = [
        f"hipcc -std=c++17 -pthread{targets if features.has_kernel else ''} {file}.cpp -o {file}{rocr}"
    ]
    if features.has_kernel:
        commands.append("# for another GPU, give --offload-arch the target that `rocminfo` names")
    else:
        rocm = "-I/opt/rocm/include -L/opt/rocm/lib -lamdhip64"
        commands.append(f"# or: g++ -std=c++17 -pthread {file}.cpp -o {file} {rocm}{rocr}")
    mode = f"{IPC_MODE_VARIABLE}={entry.ipc_mode is IpcMode.LEGACY:d} " if entry.ipc_mode else ""
    commands.append(f"{mode}./{file}" + (" --allow-harmful" if entry.harmful else ""))
    status = (
        "Exit status: 0 the behaviour is correct, 1 the bug shows, 77 no verdict (a feature is missing, "
        "set-up fails, or a measurement cannot be trusted). HANG_SECONDS (30) without progress are a hang."
    )
    if features.waits_for_frees:
        status += " FREE_SECONDS (15) is how long a release may take."
    again = f"hip-regress export {entry.id}"
    if variant.name:
        again += f" --variant {shlex.quote(variant.name)}"
    paragraphs = [
        comment(f"{entry.id}: {entry.title}."),
        *map(comment, entry.story.split("\n\n")),
        [line for fact in _facts(entry, variant) for line in comment(fact, hanging="  ")],
        ["// Build and run:", *(f"//   {command}" for command in commands)],
        comment(status),
        comment(f"Written by `{again}`."),
    ]
    return [line for paragraph in paragraphs if paragraph for line in ("//", *paragraph)][1:]


def _describe(entry: Entry, bug: Bug) -> str:
    symptoms = " or ".join(map(str, bug.symptoms)) + (", intermittently" if bug.intermittent else "")
    text = f"{symptoms}, in {describe_range(bug)} ({describe_sightings(entry, bug)}); {describe_fix(bug)}"
    text += f" by {bug.fix}" if bug.fix else ""
    text += f"; the first bad commit is {bug.introduced_by}" if bug.introduced_by else ""
    return text + (f". Cause: {bug.cause}" if bug.cause else "")


def _facts(entry: Entry, variant: Variant) -> Iterator[str]:
    if variant.name:
        role = " (the control, which should always work)" if variant.is_control else ""
        yield f"Variant: {variant.name}{role}"
    yield from (f"Source: {url}" for url in entry.reports)
    yield from (f"Known: {_describe(entry, bug)}" for bug in bugs_of(entry.known, variant))
    yield from (f"The bug of {id} can get in the way: {symptom}" for id, symptom in entry.blocked_by.items())
    if entry.workaround:
        yield f"Workaround: {entry.workaround}"
    if entry.gpus > 1:
        yield f"Needs: {entry.gpus} GPUs"
    if entry.needed_driver:
        yield f"Needs: {entry.needed_driver}"
    if entry.ipc_mode:
        yield f"Needs: a runtime that has {entry.ipc_mode} IPC"
    if entry.harmful:
        yield f"Warning: {entry.harmful}"
