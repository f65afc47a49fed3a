"""Makes the manual's picture of a report, docs/report.png."""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import Browser, Playwright, sync_playwright

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._comparison.gate import decide
from hip_regress._errors import HipRegressError, UsageError
from hip_regress._reports.page import page
from hip_regress._results.nights import read_night
from tools.docs import ROOT

_CHROMIUM = ("chromium", "chromium-browser", "google-chrome")
_NOT_WANTED = ("gpu", "quic", "background-networking", "component-update", "sync", "lcd-text")


def launch_chromium(playwright: Playwright) -> Browser:
    program = next(filter(None, map(shutil.which, _CHROMIUM)), None)
    if program is None:
        raise UsageError("this needs Chromium on PATH; install it, as with `apt-get install chromium`")
    flags = [f"--disable-{feature}" for feature in _NOT_WANTED]
    return playwright.chromium.launch(executable_path=program, args=flags)


def take_picture(results: Path, picture: Path) -> None:
    """Of the top of these results' report, which shows no path or name of the machine."""
    night = read_night(results)
    with sync_playwright() as playwright:
        tab = launch_chromium(playwright).new_page(viewport={"width": 1200, "height": 800})
        tab.set_content(page([night], None, decide(night, None), Catalogue()))
        # One workload shows its advice.
        for advice in tab.locator(".advice:not([open]) summary").all()[1:2]:
            advice.click()
        tab.screenshot(path=picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tools.picture", description=__doc__)
    parser.add_argument("results", type=Path, metavar="DIR", help="the --out of a run of the whole catalogue")
    try:
        take_picture(parser.parse_args().results, ROOT / "docs/report.png")
    except HipRegressError as error:
        parser.error(str(error))
