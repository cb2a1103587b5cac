"""report.html in headless Chromium, with the network off."""

import re
import shutil
import subprocess

import pytest
from integration.services import require
from playwright.sync_api import expect, sync_playwright
from unit.report.runs import (
    CONV,
    HOSTILE,
    LOAD,
    NEEDS_GPU,
    NORM,
    PASSED,
    cell,
    cudnn_regression,
    failed,
    flaky,
    judged,
    measured,
    run_of,
)

from torchmatrix.model.results import CaseResult, RunResults
from torchmatrix.model.run import Stage
from torchmatrix.report import render


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    require(chromium is not None, "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_context(offline=True).new_page()


@pytest.fixture
def show(tab, tmp_path):
    """Open a run's page. It must raise no error, and ask for nothing but itself."""
    path, complaints, requests = tmp_path / "report.html", [], set()
    listeners = {
        "pageerror": lambda error: complaints.append(error),
        "console": lambda message: complaints.append(message.text),
        "request": lambda request: requests.add(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def show(run, baseline=None):
        path.write_text(render(*judged(run, baseline), "html", "main"), encoding="utf-8")
        tab.goto(path.as_uri())
        return tab

    yield show
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert (complaints, requests) == ([], {path.as_uri()})


def names(page):
    return page.locator("#grid tbody th")


def test_it_opens_on_the_headline_the_overview_and_the_rows_that_differ(show):
    page = show(*cudnn_regression())
    expect(page.locator("h1")).to_contain_text(
        "Blocked: 2 new failures, only with cuDNN ≥ 9.8.0.87; 1 also fails on main"
    )
    expect(page.locator(".overview th")).to_have_text(["CUDA 12.8", "torch 2.7.1"])
    expect(page.locator(".chip strong")).to_have_text(["cuDNN 9.7.1.26", "cuDNN 9.8.0.87"])
    expect(page.locator(".finding[open]")).to_contain_text("first bad 9.8.0.87")
    expect(names(page)).to_have_text([CONV, NORM])


def test_an_untested_cell_is_announced_and_makes_no_row_differ(show):
    lost = cell({}, "2.9.0", status="setup-failed", cause="the disk is full")
    passing = cell({CONV: PASSED, NORM: PASSED}, warnings=("No device code.",))
    page = show(run_of(passing, cell({CONV: failed(), NORM: PASSED}, "2.8.0"), lost))
    expect(page.locator("#gaps li")).to_contain_text(["Setup failed", "No device code."])
    expect(names(page)).to_have_text([CONV])
    page.locator(".chip.untested").click()
    expect(page.get_by_role("dialog")).to_contain_text("the disk is full")


def test_a_run_in_which_nothing_built_still_has_a_page(show):
    page = show(run_of(cell({}, status="build-failed", cause="ops.cpp:3: error: no member")))
    expect(page.locator(".finding[open] pre")).to_have_text("ops.cpp:3: error: no member")
    expect(page.get_by_role("status")).to_have_text("0 tests")


def test_search_and_filters(show):
    page = show(*cudnn_regression())
    page.fill("#search", "LONG ago")
    expect(names(page)).to_have_text([LOAD])
    page.fill("#search", "test_conv[")
    expect(names(page)).to_have_text([CONV])
    page.fill("#search", "")
    page.select_option("#filter", "failed")
    expect(names(page)).to_have_text([CONV, NORM, LOAD])
    page.select_option("#cell-filter", "0")
    expect(names(page)).to_have_text([LOAD])
    page.get_by_role("button", name="Show these 2 tests in the grid").click()
    expect(names(page)).to_have_text([CONV, NORM])


def test_a_click_gives_the_message_log_difference_and_command(show, tmp_path):
    (tmp_path / "test.log").write_text("early\n" * 9_000 + "the last line\n")
    logged = {"folder": tmp_path, "stages": (Stage("test", 1, log="test.log"),)}
    page = show(
        run_of(
            cell({CONV: PASSED}, "2.4.0", packages={"torch": "2.4.0", "triton": "3.0"}),
            cell({CONV: PASSED}, packages={"torch": "2.7.1", "triton": "3.3"}),
            cell(
                {CONV: failed("not close", "the traceback")},
                cudnn="9.8.0.87",
                packages={"torch": "2.7.1", "triton": "3.4"},
                **logged,
            ),
        )
    )
    page.locator("#grid .failed").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.locator("pre")).to_contain_text(["not close", "the traceback", "the last line"])
    expect(dialog.locator("td")).to_have_text(
        ["cudnn", "9.7.1.26", "9.8.0.87", "triton", "3.3", "3.4"]
    )
    expect(dialog.locator("code")).to_have_text(
        f"torchmatrix run --cell torch2.7.1-cuda12.8-cudnn9.8.0.87 --test '{CONV}'"
    )


def test_it_works_from_the_keyboard(show):
    page = show(*cudnn_regression())
    for key in ("/", "Tab", "Tab", "Tab", "ArrowDown", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("dialog h2")).to_have_text(NORM)
    expect(page.locator("dialog .outcome")).to_contain_text("failed in")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.locator("#grid td").last).to_be_focused()


def test_a_long_grid_comes_a_page_at_a_time(show):
    page = show(RunResults((cell({f"t::case{n:03}": PASSED for n in range(150)}),)))
    expect(page.get_by_role("status")).to_have_text("first 100 of 150 tests")
    page.get_by_role("button", name="Show more").click()
    expect(names(page)).to_have_count(150)
    page.locator("#grid td").last.click()
    expect(page.locator("dialog h2")).to_have_text("t::case149")
    expect(page.locator("dialog code")).to_have_count(0)


def test_the_plot_puts_each_error_on_the_right_side_of_its_bound(show):
    errors = (0.0, 1e-5, 1e-2, float("nan"))
    page = show(run_of(*(cell({CONV: measured(e)}, f"2.{n}.0") for n, e in enumerate(errors, 4))))
    points = page.locator("#plot g:has(> title)")
    sides = [
        (
            point.locator(".beyond").count() == 1,
            point.locator("circle, path").bounding_box()["y"]
            < point.locator(".bound").bounding_box()["y"],
        )
        for point in points.all()
    ]
    assert sides == [(False, False), (False, False), (True, True), (True, True)]
    expect(points.nth(2)).to_contain_text("error 0.01, bound 0.001, worst at [3, 7]")


def test_the_slowest_tests_come_first(show):
    times = {CONV: 0.5, NORM: 12.0, LOAD: 3.0}
    page = show(run_of(cell({test: CaseResult("passed", time) for test, time in times.items()})))
    expect(page.locator("#slowest .name")).to_have_text([NORM, LOAD, CONV])


def luminance(colour):
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)[:3]]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


COLOURS = """(nodes) => nodes.map((node) => {
    let back = node;
    while (getComputedStyle(back).backgroundColor.startsWith("rgba")) back = back.parentNode;
    return [getComputedStyle(node).color, getComputedStyle(back).backgroundColor];
})"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_outcomes_differ_in_shape_and_all_text_has_contrast(show, scheme):
    cases = (measured(1e-5), measured(9e-4), failed(), flaky(), NEEDS_GPU)
    cells = [cell({CONV: case, NORM: PASSED}, f"2.{n}.0") for n, case in enumerate(cases, 4)]
    page = show(run_of(*cells, cell({NORM: PASSED}, "2.9.0")))
    page.emulate_media(color_scheme=scheme)
    assert len(set(page.locator("#grid td").all_text_contents())) == 6

    selector = "body, h1 span, h3, a, td, dt, .quiet, .icon, .link"
    colours = page.locator(selector).evaluate_all(COLOURS)
    assert (luminance(colours[0][1]) < 0.5) == (scheme == "dark")
    for pair in colours:
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair


def test_hostile_text_stays_text(show, tmp_path):
    (tmp_path / "test.log").write_text(HOSTILE)
    hostile = cell(
        {HOSTILE: failed(HOSTILE, HOSTILE)},
        axes={"variant": HOSTILE},
        folder=tmp_path,
        stages=(Stage(HOSTILE, 1, HOSTILE, "test.log"),),
        packages={HOSTILE: HOSTILE},
        warnings=(HOSTILE,),
    )
    page = show(run_of(cell({HOSTILE: PASSED}, axes={"variant": "default"}), hostile))
    page.locator("#grid .failed").click()
    expect(page.locator("dialog h2")).to_contain_text("<img src=x onerror=alert(1)></script>")
    script = 'torchmatrix() { printf %s "$5"; }\n' + page.locator("dialog code").text_content()
    done = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, check=True)
    assert done.stdout.decode() == HOSTILE

    page.keyboard.press("Escape")
    page.locator(".chip.blocked").click()
    expect(page.get_by_role("dialog")).to_contain_text("<img src=x")
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator("script")).to_have_count(2)
