"""The conftest.py files of the --cases folders. pytest would add those of any project around them, or us."""

from collections import defaultdict
from pathlib import Path

import pytest
from _pytest.fixtures import FixtureFunctionDefinition

from hip_regress._catalogue.catalogue import import_file


class Conftests:
    """Each is a plugin, whose fixtures every case sees. If several share a name, a case gets the nearest."""

    def __init__(self, config: pytest.Config, folders: tuple[Path, ...]) -> None:
        self._fixtures: dict[str, dict[Path, object]] = defaultdict(dict)  # by name and folder
        for path in (path for folder in folders for path in sorted(folder.resolve().rglob("conftest.py"))):
            if "site-packages" not in path.parts:
                module = import_file(path)
                config.pluginmanager.register(module)
                for value in vars(module).values():
                    if isinstance(value, FixtureFunctionDefinition):
                        self._fixtures[value.name][path.parent] = value

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """pytest cannot tie a fixture to a folder outside its root, so the case's file is given it."""
        if isinstance(collector, pytest.Module):
            for name, by_folder in self._fixtures.items():
                nearest = next((parent for parent in collector.path.parents if parent in by_folder), None)
                if nearest and len(by_folder) > 1:
                    vars(collector.obj).setdefault(name, by_folder[nearest])
