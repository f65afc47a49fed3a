"""What users have of a release. Neither stored file is ever edited.

COMMIT.tar.gz is `git archive COMMIT cases ci docs/write-a-reproducer.md`. COMMIT.json lists that release's
public names, and the outcomes that it gave for those cases, as private ones,
on the virtual GPU with ROCm 6.3.3.
format_1/ has a sample of every stored format, as a release wrote it.
"""

import json
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session", params=["f4da704"])
def commit(request):
    return request.param


@pytest.fixture(scope="session")
def promised(commit):
    return json.loads((HERE / f"{commit}.json").read_text())


@pytest.fixture(scope="session")
def released(commit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-xf", HERE / f"{commit}.tar.gz", "-C", folder], check=True)
    return folder
