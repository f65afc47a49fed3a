"""Which of the user's tests is running in each process, and how each has ended.

The follower overhears pytest, GoogleTest and ctest. Only pytest's outcomes need a plugin.
"""

import contextlib
import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from hip_regress._follow.board import Posting, Topic
from hip_regress._wire.leftovers import stat_of

PYTEST_VARIABLE = "PYTEST_CURRENT_TEST"
_PLUGIN = "hip_regress_outcomes"
_BY_WEIGHT = ("unknown", "skipped", "passed", "failed")  # of a test that ran several times
_GOOGLETEST = re.compile(r"\[ *(\w+) *\] (?:\x1b\[m)?(\S+?)(?:$|[, ])")
_GOOGLETEST_OUTCOMES = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
_CTEST_START = re.compile(r" *Start +(\d+): (.+?)(?: +\(run \d+/\d+\))?")
_CTEST_END = re.compile(
    r"[ \d/]*Test +#(\d+): .*?(?:   |\*\*\*)(Passed|Skipped|Not Run \(Disabled\)|\w).* sec"
)
_CTEST_OUTCOMES = {"Passed": "passed", "Skipped": "skipped", "Not Run (Disabled)": "skipped"}


class Tests:
    """A process is in the test of its nearest ancestor that runs one, so a server has that of its client."""

    def __init__(self, folder: Path) -> None:
        self._plugin_folder = folder / "plugin"
        self._outcomes: dict[str, str] = {}
        self._unfinished: dict[tuple[int, str], str] = {}  # by runner, and ctest's number or the name
        self._running: dict[int, str | None] = {}  # by the process of pytest or GoogleTest
        self._tearing_down: set[int] = set()
        self._started_for: dict[int, str] = {}  # by ctest's child
        self._starting: dict[int, str] = {}  # by ctest's own process
        self._printed: defaultdict[int, str] = defaultdict(str)  # the line that ctest has begun
        self._lineages: dict[int, list[int]] = {}
        self._inherited: dict[int, str] = {}
        self._current: dict[int, str | None] = {}

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        """pytest finds the plugin as if it were installed, so nothing breaks if a script drops the path."""
        package = self._plugin_folder / f"{_PLUGIN}-1.dist-info"
        package.mkdir(parents=True)
        (package / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {_PLUGIN}\nVersion: 1\n")
        (package / "entry_points.txt").write_text(f"[pytest11]\n{_PLUGIN} = {_PLUGIN}\n")
        shutil.copy(Path(__file__).with_name("outcomes_plugin.py"), self._plugin_folder / f"{_PLUGIN}.py")
        (self._plugin_folder / "outcomes").touch()
        return {"PYTHONPATH": ":".join(filter(None, [given.get("PYTHONPATH"), str(self._plugin_folder)]))}

    def admit(self, pid: int) -> None:
        lineage = self._lineages[pid] = [pid]
        with contextlib.suppress(OSError, IndexError):
            while (parent := int(stat_of(lineage[-1])[1])) not in (0, os.getpid()):
                lineage.append(parent)
        self._inherited.pop(pid, None)
        self._current.pop(pid, None)

    def inherit(self, pid: int, variable: str) -> None:
        """A daemon has left its ancestors, and has only the value that pytest's variable once had."""
        if variable != os.environ.get(PYTEST_VARIABLE):
            self._inherited[pid] = _without_phase(variable)
            self._current.pop(pid, None)

    def current(self, pid: int) -> str | None:
        if pid not in self._current:
            lineage = self._lineages.get(pid, [pid])
            tests = (self._running.get(member) or self._started_for.get(member) for member in lineage)
            is_adrift = self._running.keys().isdisjoint(lineage)
            self._current[pid] = next(filter(None, tests), self._inherited.get(pid) if is_adrift else None)
        return self._current[pid]

    def add(self, posting: Posting, parent: int = 0) -> None:
        """`parent` is that of a child of ctest's."""
        self._current.clear()
        if posting.event == Topic.PYTEST:
            self._hear_pytest(posting.pid, posting.text)
        elif posting.event == Topic.GOOGLETEST:
            self._hear_googletest(posting.pid, posting.text)
        elif posting.event == Topic.CTEST:
            self._hear_ctest(posting.pid, posting.text)
        elif parent in self._starting:
            self._running.pop(posting.pid, None)
            self._started_for[posting.pid] = self._starting[parent]

    def outcomes(self) -> dict[str, str]:
        """Each is "passed", "failed" or "skipped". A test that never ended has failed.

        It is "unknown" for a pytest that has not loaded our plugin.
        """
        outcomes, unfinished = dict(self._outcomes), dict[str, None]()
        for test, outcome in self._noted_by_plugin():
            if outcome == "begun":
                unfinished[test] = None
                outcomes.setdefault(test, "unknown")
            else:
                unfinished.pop(test, None)
                _weigh(outcomes, test, outcome)
        return outcomes | dict.fromkeys([*unfinished, *self._unfinished.values()], "failed")

    def _noted_by_plugin(self) -> Iterator[list[str]]:
        with contextlib.suppress(OSError), (self._plugin_folder / "outcomes").open("rb") as lines:
            for line in lines:
                with contextlib.suppress(ValueError):
                    yield json.loads(line)

    def _hear_pytest(self, pid: int, variable: str) -> None:
        """A test may clear the environment for a while, which does not end it."""
        if variable:
            test = self._running[pid] = _without_phase(variable)
            self._outcomes.setdefault(test, "unknown")
        elif pid in self._tearing_down:
            self._running[pid] = None
        self._tearing_down.discard(pid)
        if variable.endswith(" (teardown)"):
            self._tearing_down.add(pid)

    def _hear_googletest(self, pid: int, line: str) -> None:
        if not (said := _GOOGLETEST.match(line)):
            return
        mark, test = said.groups()
        if mark == "RUN":
            self._running[pid] = self._unfinished[pid, test] = test
            self._outcomes.setdefault(test, "unknown")
        elif self._unfinished.pop((pid, test), None):
            self._running[pid] = None
            _weigh(self._outcomes, test, _GOOGLETEST_OUTCOMES[mark])

    def _hear_ctest(self, pid: int, text: str) -> None:
        *lines, self._printed[pid] = (self._printed[pid] + text).split("\n")
        for line in lines:
            if start := _CTEST_START.fullmatch(line):
                self._starting[pid] = self._unfinished[pid, start[1]] = start[2]
                self._outcomes.setdefault(start[2], "unknown")
            elif (end := _CTEST_END.fullmatch(line)) and (test := self._unfinished.pop((pid, end[1]), None)):
                _weigh(self._outcomes, test, _CTEST_OUTCOMES.get(end[2], "failed"))


def _without_phase(variable: str) -> str:
    return re.sub(r" \((setup|call|teardown)\)$", "", variable)


def _weigh(outcomes: dict[str, str], test: str, outcome: str) -> None:
    outcomes[test] = max(outcomes.get(test, outcome), outcome, key=_BY_WEIGHT.index)
