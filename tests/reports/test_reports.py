import json
import shutil
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from hip_regress import Leak, Wrong
from hip_regress._reports.page import _marked_up
from hip_regress._verdicts.verdict import Policy
from tools.picture import launch_chromium

ODD = (
    "</script></pre><img src=x onerror=alert(1)> | **b** [a](b) `c` &amp; ]]> @team\x00\x1b\ud800\uffff\n# h"
)
# What sticks out of the screen, unless it is in a figure or a listing, which scroll by themselves.
STICKING_OUT = """() => {
    for (const folded of document.querySelectorAll("details")) folded.open = true;
    const all = [...document.querySelectorAll("body *:not(svg, svg *)")];
    const mayScroll = "pre, select, :has(> svg)";
    const spills = each => !each.matches(mayScroll) && each.scrollWidth > each.clientWidth + 1;
    const wide = all.filter(each => each.getBoundingClientRect().right > innerWidth || spills(each));
    return wide.slice(-3).map(each => each.outerHTML.slice(0, 120));
}"""
CONTRAST = """element => {
    const light = colour => {
        const [r, g, b] = colour.match(/[0-9.]+/g).map(value => (value / 255) ** 2.2);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const style = getComputedStyle(element), ratio = light(style.color) / light(style.backgroundColor);
    return Math.max(ratio, 1 / ratio);
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def visit(browser):
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: "/report.html" in request.url or trouble.append(request.url))

    def open_report(folder, anchor=""):
        page.goto((folder / "report.html").as_uri() + anchor)
        return page

    yield open_report
    page.close()
    assert not trouble


@pytest.fixture
def tonight(stored, tmp_path):
    return shutil.copytree(stored / "run", tmp_path / "tonight")


@pytest.fixture
def reported(tonight, night, result, ask):
    earlier = [night(name, {"IPC-001": result(), "IPC-002": result()}) for name in ("first", "second")]
    assert ask("report", *earlier, tonight)[0] == 0
    return tonight


@pytest.fixture
def odd(tonight, night, result, ask):
    """A night in which every text from a worker or a file is awkward."""
    evidence = json.loads((tonight / "VMM-001/evidence.json").read_text())
    evidence["timeline"][-1] |= {"text": ODD, "process": ODD, "result": ODD}
    evidence["processes"][0] |= {"name": ODD, "output": ODD, "stacks": ODD}
    (tonight / "VMM-001/evidence.json").write_text(json.dumps(evidence | {"command": ODD, "location": ODD}))
    failure = result("regression", Wrong(ODD), name=ODD, note=ODD, evidence="VMM-001")
    night(
        "tonight",
        {"ACME-001": failure},
        ODD,
        {"gpu": ODD, "variables": {ODD: ODD}},
        ODD,
        baseline_notes=[ODD],
    )
    assert ask("report", night("before", {"ACME-001": result(name=ODD)}), tonight)[0] == 0
    return tonight


def test_the_page_tells_the_night_from_the_top(reported, visit):
    page = visit(reported)
    assert page.inner_text("h1") == "3 got worse"
    assert page.locator("h2").all_inner_texts() == ["What changed", "Results", "History", "Cases"]
    assert "ROCm 6.3.3 → 6.1.0" in page.inner_text("#changes") and "newly failing" in page.inner_text(
        "#changes"
    )
    assert page.locator("#history [data-id=IPC-001] .dot").all_inner_texts() == ["✓", "✓", "▲"]
    assert page.is_visible("#IPC-001 svg .vram") and page.locator("#IPC-001 .lane").count() == 3


def test_a_link_opens_its_case_and_the_device_stays_in_view(reported, visit):
    page = visit(reported, "#POOL-001")
    assert "hipFreeAsync never returned" in page.text_content("#POOL-001 svg")
    page.click("#POOL-001 summary:text-is('Stacks')")
    assert "libamdhip64" in page.inner_text("#POOL-001")
    assert page.evaluate("scrollY") > 500 and 0 <= page.locator(".device").bounding_box()["y"] < 50
    assert page.inner_text(".device") == "Virtual GPU, not hardware"


def test_filters_narrow_the_page_and_links_undo_them(reported, visit):
    page = visit(reported)
    shown = page.locator("#grid tr[data-id]:visible th")
    page.fill("[name=text]", "hipMemCreate 801")
    assert shown.all_inner_texts() == ["VMM-001"]
    page.fill("[name=text]", "")
    page.select_option("[name=group]", "IPC")
    page.select_option("[name=tag]", "passed")
    assert shown.all_inner_texts() == ["IPC-002"]
    page.click("#changes a[href='#IPC-001']")
    assert page.is_visible("#IPC-001 svg") and shown.count() == 4


def test_outcomes_are_readable_in_light_in_dark_and_without_colour(reported, visit):
    page, backgrounds = visit(reported), set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert all(
            element.evaluate(CONTRAST) >= 4.5
            for element in page.locator("body, .legend .badge, .device").all()
        )
    assert len(backgrounds) == 2 and len(set(page.locator(".legend i").all_inner_texts())) == 8


def on_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate(STICKING_OUT) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    return page


def test_a_night_can_be_read_and_filtered_on_a_phone(tonight, night, result, ask, visit):
    earlier = [night(f"night-{number}", {"IPC-001": result()}) for number in range(30)]
    assert ask("report", *earlier, tonight)[0] == 0
    page = on_a_phone(visit(tonight))
    assert all(field.bounding_box()["height"] >= 40 for field in page.locator("input, select").all())
    page.select_option("[name=group]", "VMM")
    page.click("#grid a:text-is('VMM-001')")
    header = page.locator("header").bounding_box()
    assert header["height"] <= page.locator("#VMM-001").bounding_box()["y"] and header["height"] < 90


def test_a_matrix_names_each_results_stack_on_a_phone(night, result, ask, visit, tmp_path):
    for release in ("6.1.0", "6.3.3", "6.4.3"):
        failure = result("regression", Wrong("word" * 40), name="name" * 40)
        night(f"matrix/{release}", {"IPC-001": failure}, release, {"library": "/folder" * 30})
    assert ask("report", tmp_path / "matrix")[0] == 0
    cells = on_a_phone(visit(tmp_path / "matrix")).locator("#grid .cell")
    assert "virtual 6.4.3 legacy" in cells.last.evaluate("cell => getComputedStyle(cell, '::before').content")


def test_an_upgrade_can_be_read_on_a_phone(ask, visit, tmp_path):
    assert ask("report", "7.2.4", "7.13", "--out", tmp_path)[0] == 0
    page = visit(tmp_path)
    assert page.locator(".advice").count() > 3 and not page.locator(".advice li").first.is_visible()
    assert on_a_phone(page).locator(".advice code").first.is_visible()


def test_no_objection_is_lost_among_many(night, result, ask, visit):
    folder = night("bad", {f"ACME-{number:03}": result("regression", Leak("vram")) for number in range(13)})
    assert ask("report", folder)[0] == 0
    page = visit(folder)
    assert page.locator(".objections li:visible").count() == 10
    page.click(".objections summary:text-is('and 3 more')")
    assert page.locator(".objections li:visible").count() == 13


def test_markup_in_a_workloads_words_stays_text():
    assert _marked_up("`<b>` <i> IPC-001, IPC-002", ["IPC-001"]) == (
        '<code>&lt;b&gt;</code> &lt;i&gt; <a href="#IPC-001">IPC-001</a>, IPC-002'
    )


def test_text_stays_text_in_the_page(odd, visit):
    page = visit(odd)
    assert page.locator("img").count() == 0 and page.locator("script").count() == 1
    assert ODD[:60] in page.inner_text("#changes") and ODD[:40] in page.text_content("#ACME-001 svg")


def test_text_stays_text_in_junit_and_markdown(odd):
    assert ODD[:60] in ElementTree.parse(odd / "junit.xml").find(".//failure").get("message")
    html = MarkdownIt("commonmark").enable("table").render((odd / "summary.md").read_text())
    assert not any(tag in html for tag in ("<img", "<a ", "<code", "<h1", "<strong>b", "@team"))
    assert "| **b** [a](b) `c` &amp;amp;" in html and "not hardware" in html


@pytest.mark.parametrize("damage", ["missing", "damaged", "outside"])
def test_lost_evidence_costs_only_itself(tonight, ask, damage, stored):
    path = tonight / "VMM-001/evidence.json"
    path.unlink()
    if damage == "damaged":
        path.write_text('{"timeline": [3]}')
    elif damage == "outside":
        path.symlink_to(stored / "run/VMM-001/evidence.json")
    assert ask("report", tonight)[0] == 0
    page = (tonight / "report.html").read_text()
    assert "The evidence in VMM-001" in page and page.count("<svg") == 2


def test_junit_carries_ids_and_fails_what_failed_the_run(night, result, ask):
    leak = result("known-bug", Leak("vram"))
    results = {"IPC-001": leak, "IPC-002": result(), "IPC-003": leak, "IPC-004": result("error")}
    folder = night("run", results, policy=Policy(required=frozenset(["IPC-001"])), finished=None)
    ask("report", folder)
    suite = ElementTree.parse(folder / "junit.xml").find("testsuite")
    assert suite.attrib == {
        "name": "virtual 6.3.3 legacy",
        "tests": "5",
        "failures": "1",
        "errors": "2",
        "skipped": "1",
    }
    assert suite.find("testcase[failure]").get("name").startswith("IPC-001")
    assert [node.get("value") for node in suite.findall(".//property[@name='id']")] == list(results)
