"""The comment that opens an exported file: what it shows, and how to build and run it."""

import shlex

from hip_regress._catalogue.bug import Bug
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.variants import Variant
from hip_regress._catalogue.wording import describe_fix, describe_range, describe_sightings
from hip_regress._devices.virtual.config import MODELS
from hip_regress._export.text import comment


def header(entry: Entry, variant: Variant, has_kernel: bool, waits_for_frees: bool) -> list[str]:
    file = entry.id.lower().replace("-", "_")
    bugs = [bug for bug in entry.known if not variant.is_control and bug.variant in (None, *variant.labels)]
    facts = [f"Variant: {variant.name}" + " (the control, which should always work)" * variant.is_control]
    facts = facts * bool(variant.name) + [f"Source: {url}" for url in entry.reports]
    facts += [f"Known: {_describe(entry, bug)}" for bug in bugs]
    facts += [f"The bug of {id} can get in the way: {symptom}" for id, symptom in entry.blocked_by.items()]
    facts += [f"Workaround: {entry.workaround}"] * bool(entry.workaround)
    facts += [f"Needs: {need}" for need in _needs(entry)]
    facts += [f"Warning: {entry.harmful}"] * bool(entry.harmful)
    # Left alone, hipcc builds for the GPU that it sees, and for gfx906 if it sees none.
    targets = f" --offload-arch={','.join(model.target for model in MODELS.values())}" * has_kernel
    commands = [f"hipcc -std=c++17 -pthread{targets} {file}.cpp -o {file}"]
    if has_kernel:
        commands.append("# for another GPU, give --offload-arch the target that `rocminfo` names")
    else:
        rocm = "-I/opt/rocm/include -L/opt/rocm/lib -lamdhip64"
        commands.append(f"# or: g++ -std=c++17 -pthread {file}.cpp -o {file} {rocm}")
    legacy = {None: "", "legacy": "HSA_ENABLE_IPC_MODE_LEGACY=1 ", "dmabuf": "HSA_ENABLE_IPC_MODE_LEGACY=0 "}
    commands.append(f"{legacy[entry.ipc_mode]}./{file}" + " --allow-harmful" * bool(entry.harmful))
    status = (
        "Exit status: 0 the behaviour is correct, 1 the bug shows, 77 no verdict (a feature is missing, "
        "set-up fails, or a measurement cannot be trusted). HANG_SECONDS (30) without progress are a hang."
    )
    status += " FREE_SECONDS (15) is how long a release may take." * waits_for_frees
    again = f"hip-regress export {entry.id}" + f" --variant {shlex.quote(variant.name)}" * bool(variant.name)
    paragraphs = [
        comment(f"{entry.id}: {entry.title}."),
        *map(comment, entry.story.split("\n\n")),
        [line for fact in facts for line in comment(fact, hanging="  ")],
        ["// Build and run:", *(f"//   {command}" for command in commands)],
        comment(status),
        comment(f"Written by `{again}`."),
    ]
    return [line for paragraph in paragraphs if paragraph for line in ("//", *paragraph)][1:]


def _describe(entry: Entry, bug: Bug) -> str:
    symptoms = " or ".join(map(str, bug.symptoms)) + ", intermittently" * bug.intermittent
    text = f"{symptoms}, in {describe_range(bug)} ({describe_sightings(entry, bug)}); {describe_fix(bug)}"
    return text + (f" by {bug.fix}" if bug.fix else "") + (f". Cause: {bug.cause}" if bug.cause else "")


def _needs(entry: Entry) -> list[str]:
    needs = [f"{entry.gpus} GPUs"] * (entry.gpus > 1)
    needs += [f"the {entry.driver} driver"] * bool(entry.driver)
    return needs + [f"a runtime that has {entry.ipc_mode} IPC"] * bool(entry.ipc_mode)
