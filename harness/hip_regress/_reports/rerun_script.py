"""Writes rerun.sh, which exits as `git bisect run` expects. `_cli/rerun.py` does its work."""

import shlex

from hip_regress._comparison.sought import Sought
from hip_regress._reports.evidence import assignments
from hip_regress._text import printable_command
from hip_regress._verdicts.observation import Evidence

SCRIPT = "rerun.sh"
OWN_BUILD = '"${ROCM_PATH:?name your ROCm tree in it}"'  # stands for a tree that only the sender has
# Python exits with 1 when it cannot even start, so that status must not mean that the bug shows.
SHOWS = 4
_HEADER = """#!/bin/sh
# Runs a failure again, and exits as `git bisect run` expects:
#   0 the bug is gone, 1 it shows, 125 there is no verdict.
"""
_OF_A_CASE = """\
# To test your own build of ROCm, give --runtime PATH, or set ROCM_PATH. Other options are passed on,
# such as --device amd and --out DIR.
"""
_OF_A_PROGRAM = "# To test your own build of ROCm, set ROCM_PATH. Arguments are passed on to the program.\n"
_NEEDS_ARGUMENTS = """\
if [ $# -eq 0 ]; then
  echo "hip-regress: no verdict: the program's arguments were left out; give them to this script" >&2
  exit 125
fi
"""


def rerun_files(
    evidence: Evidence, sought: Sought, top: str | None = None, lacks_arguments: bool = False
) -> dict[str, str]:
    """In a bundle, `top` leads from the script to the archive's top. A look at a process gets none."""
    command = evidence["command"]
    if not command or command.startswith("hip-regress diagnose --pid"):
        return {}
    variables = dict(evidence.get("inherited", {}))
    # It names the build to test, so the script must leave it to its caller.
    rocm_path = variables.pop("ROCM_PATH", None)
    is_program = command.startswith("hip-regress diagnose")
    lines = [
        " ".join([*assignments(variables), "hip-regress rerun"]),
        f"--command {shlex.quote(command)}",
        f"--failure {shlex.quote(sought.text())}",
    ]
    if top is None and rocm_path:
        lines.append(f"--rocm-path-was {shlex.quote(rocm_path)}")
    if top is not None and not is_program:
        lines.append(f'--in "$(dirname "$0")/{top}"')
    call = printable_command(" \\\n  ".join([*lines, '-- "$@"']))
    ending = f"case $? in 0) exit 0 ;; {SHOWS}) exit 1 ;; *) exit 125 ;; esac"
    guard = _NEEDS_ARGUMENTS if lacks_arguments else ""
    return {SCRIPT: f"{_HEADER}{_OF_A_PROGRAM if is_program else _OF_A_CASE}{guard}{call}\n{ending}\n"}
