import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.quick
def test_every_link_leads_somewhere_in_the_repository():
    broken = []
    for page in (
        page for pattern in ("*.md", "docs/**/*.md", "examples/*/*.md") for page in CHECKOUT.glob(pattern)
    ):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)# ]*)#?([^) ]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_site_builds_with_no_broken_link_and_can_be_searched(tmp_path):
    command = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", CHECKOUT / "docs", tmp_path]
    built = subprocess.run(command, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    index = json.loads((tmp_path / "searchindex.js").read_text().partition("(")[2].rpartition(")")[0])
    assert "guides/library" in [index["docnames"][page] for page in index["terms"]["sarif"]]
