"""Sorts the tests into tiers: `--quick` runs fewer than a plain run does, and `--all` runs more."""

import pytest

# These start the command, pytest, workers, a compiler or a browser.
COSTLY_FIXTURES = {"hip_regress", "project", "testbed", "toolchain", "build", "browser"}
# The IDs that a plain run tries on more stacks than one.
CORE = ("IPC-001", "IPC-002", "IPC-003", "IPC-004", "VMM-001", "VMM-002", "VMM-003", "POOL-001", "POOL-016")
MARKS = {
    "quick": "runs under --quick, though the rule would leave it out",
    "slow": "is left out by --quick, though the rule would keep it",
    "exhaustive": "runs only under --all",
}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only the tests to run between edits")
    parser.addoption("--all", action="store_true", help="also the whole catalogue on every recorded stack")


def pytest_configure(config):
    if config.getoption("quick") and config.getoption("all"):
        raise pytest.UsageError("--quick and --all contradict each other; give one")
    for name, meaning in MARKS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


def tier_of(item):
    """The nearest mark decides. Without one, what the test uses tells what it costs."""
    if marked := next((mark.name for mark in item.iter_markers() if mark.name in MARKS), None):
        return marked
    imports_subprocess = hasattr(getattr(item, "module", None), "subprocess")
    return "slow" if imports_subprocess or COSTLY_FIXTURES & {*getattr(item, "fixturenames", ())} else "quick"


def pytest_collection_modifyitems(config, items):
    wanted = (
        {"quick"} if config.getoption("quick") else {*MARKS} if config.getoption("all") else {"quick", "slow"}
    )
    config.hook.pytest_deselected(items=[item for item in items if tier_of(item) not in wanted])
    items[:] = [item for item in items if tier_of(item) in wanted]
