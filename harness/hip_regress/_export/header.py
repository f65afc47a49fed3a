"""The comment that opens an exported program: what it shows, and how to build and run it."""

import shlex
from collections.abc import Iterable, Iterator
from pathlib import PurePath

from hip_regress._catalogue.bug import bugs_of
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.status import sighting_kinds
from hip_regress._catalogue.variants import Variant
from hip_regress._catalogue.wording import describe_range
from hip_regress._devices.virtual.config import MODELS
from hip_regress._export.text import WIDTH, comment
from hip_regress._runtimes.targets import FIRST_RELEASES
from hip_regress._text import printable_command
from hip_regress._words import IPC_MODE_VARIABLE, IpcMode

_MOST_NOTES = 8  # lines
_NOTES_OF_A_LONG_FILE = 4


def header(entry: Entry, variant: Variant, code: str, room: int, file: str | None) -> list[str]:
    """With as many notes as fit in `room` lines."""
    room = _NOTES_OF_A_LONG_FILE if room < 0 else min(room, _MOST_NOTES)
    notes: list[str] = []
    for note in map(comment, notes_on(entry, variant)):
        if len(notes) + len(note) <= room:
            notes += note
    return least_header(entry, variant, code, file, notes)


def least_header(
    entry: Entry, variant: Variant, code: str, file: str | None, notes: Iterable[str] = ()
) -> list[str]:
    """A title, a command and the exit statuses."""
    title = comment(f"{entry.id}{', its control' * variant.is_control}: {entry.title}.")
    shows = "shows (only in some runs)" if may_pass_by_luck(entry, variant) else "shows"
    statuses = f"// Exit status: 0 if the behaviour is correct, 1 if the bug {shows}, 77 for no verdict."
    return [*title, *notes, *_command(entry, code, file), statuses]


def may_pass_by_luck(entry: Entry, variant: Variant) -> bool:
    return any(bug.intermittent for bug in bugs_of(entry.known, variant))


def notes_on(entry: Entry, variant: Variant) -> Iterator[str]:
    """The most important first. Of the bugs, that is the one which lasts longest."""
    if variant.is_control:
        yield f'This is the control, "{variant.name}", which should pass everywhere.'
    elif variant.name:
        yield f'Variant: "{variant.name}".'
    yield from entry.reports[:1]
    bugs = bugs_of(entry.known, variant)
    for bug in sorted(bugs, key=lambda bug: (not bug.fixed_in, bug.fixed_in or 0), reverse=True):
        fault = bug.title or " or ".join(map(str, bug.symptoms))
        yield f"In {describe_range(bug)}: {fault} ({'; '.join(sighting_kinds(entry, bug))})."
    yield entry.story.partition("\n\n")[0]


def _command(entry: Entry, code: str, file: str | None) -> list[str]:
    path = PurePath(file or f"{entry.id.lower().replace('-', '_')}.cpp")
    source, program = path.name, path.stem if path.suffix else f"{path.name}.out"
    # Left alone, hipcc builds for the GPU that it sees, and for gfx906 if it sees none. An old hipcc would
    # refuse a later target.
    known = (model.target for model in MODELS.values() if model.target not in FIRST_RELEASES)
    build = "hipcc -std=c++17" + " -pthread" * ("<thread>" in code)
    build += f" --offload-arch={','.join(known)}" * ("__global__" in code)
    build += f" {_word(source)} -o {_word(program)}" + " -lhsa-runtime64" * ("<hsa/" in code)
    modes = {entry.ipc_mode} if entry.ipc_mode else {bug.ipc_mode for bug in entry.known}
    is_one = len(modes) == 1 and None not in modes  # In the other mode, the bug would not show.
    mode = f"{IPC_MODE_VARIABLE}={IpcMode.LEGACY in modes:d} " if is_one else ""
    run = mode + _word(f"./{program}") + " --allow-harmful" * bool(entry.harmful)
    line = f"//   {build} && {run}"
    return [line] if len(line) <= WIDTH else [f"//   {build} &&", f"//   {run}"]


def _word(name: str) -> str:
    """A file's name as one word of a command, which is no option and cannot end the comment."""
    quoted = shlex.quote(f"./{name}" if name.startswith(("-", "@")) else name)
    return printable_command(quoted).replace("\n", r"'$'\n''")
