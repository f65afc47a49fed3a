import textwrap

import pytest

from hip_regress._catalogue import catalogue, entry, records


@pytest.fixture
def own_cases(tmp_path, monkeypatch):
    """`own_cases({file: source})` puts these in the place of our own cases, which then have no records."""

    def replace_with(sources):
        for name, source in sources.items():
            path = tmp_path / "cases" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("from hip_regress import *\n" + textwrap.dedent(source))
        for module in (catalogue, entry):
            monkeypatch.setattr(module, "CASES", tmp_path / "cases")
        monkeypatch.setattr(records, "FOLDER", tmp_path / "measured")

    return replace_with
