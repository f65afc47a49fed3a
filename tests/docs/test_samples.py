"""Every `console` block in the docs is what the product prints today.

A page's commands run in order in one empty folder, on a terminal, with the files that it says to save and the
variables that it exports. In a sample, that folder is /home/me, and `...` stands for any text. A command
with no sample only prepares the next.
"""

import doctest
import os
import pty
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COLUMNS = 100
PAGES = [
    # A hunt takes a minute.
    pytest.param(page, id=page.name, marks=[pytest.mark.exhaustive] * (page.name == "hunt.md"))
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if "```console" in page.read_text()
]
BLOCK = r"(?:Save this as `(\S+)`:\n\n```\w+|^```console)\n(.*?)^```"


def samples(page, folder):
    """It saves each of the page's files when that is reached."""
    for name, block in re.findall(BLOCK, page.read_text(), re.DOTALL | re.MULTILINE):
        if name:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(block)
        else:
            assert block.startswith("$ "), "a console block begins with a command"
            yield from re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)


def on_a_terminal(command, folder):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    settings = {"PATH": path, "COLUMNS": str(COLUMNS), "NO_COLOR": "1", "HIP_REGRESS_DEVICE": "virtual"}
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        ["timeout", "300", "bash", "-c", command],
        cwd=folder,
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        stdout=theirs,
        stderr=theirs,
    ):
        os.close(theirs)
        lines = []
        with open(ours) as terminal, pytest.raises(OSError):  # how a terminal ends
            lines.extend(terminal)
    return "".join(lines)


def steady(text):
    """Without addresses, times and line numbers."""
    return re.sub(r"0x[0-9a-f]{8,}|[0-9]+\.[0-9]{6}\b|(?<=\.py:)[0-9]+", "?", text).strip()


@pytest.fixture
def home():
    """Its path is short, since pytest's would break lines that /home/me does not."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder).resolve()


@pytest.mark.parametrize("page", PAGES)
def test_samples_are_what_the_commands_print(page, home):
    (home / "ci").symlink_to(ROOT / "ci")
    stale, exports = [], ""
    for command, sample in samples(page, home):
        if command.startswith("export "):
            exports += f"{command}\n"
            continue
        printed = on_a_terminal(exports + command, home).replace(str(home), "/home/me")
        texts = steady(sample), steady(printed)
        if sample and not doctest.OutputChecker().check_output(*texts, doctest.ELLIPSIS):
            stale.append(f"$ {command}\n{printed}")
    if stale:
        pytest.fail(f"{page.name} is stale. These commands now print:\n\n" + "\n".join(stale), pytrace=False)
