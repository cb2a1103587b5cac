"""The rankings and the plots of numeric errors."""

import shutil

from integration.page.pages import choice, is_uncovered
from playwright.sync_api import expect
from support.projects import REPOSITORY
from unit.report.runs import CONV, LOAD, NORM, cell, measured, run_of

from torchmatrix.junit import load_results
from torchmatrix.model.results import CaseResult, Comparison


def ranked(page):
    return page.locator("#ranking .name")


def middle(element):
    box = element.bounding_box()
    return box["y"] + box["height"] / 2


def test_the_plot_puts_each_error_on_the_right_side_of_its_bound(show):
    errors = (0.0, 1e-6, 1e-5, 1.0004e-5, 1e-2, float("nan"))
    cells = [cell({CONV: measured(e, 1e-5)}, f"2.{n}.0") for n, e in enumerate(errors, 4)]
    page = show(run_of(*cells), fragment=f"#test={CONV}")
    expect(page.locator("figcaption")).to_contain_text(
        "error 1.0004e-05, bound 1e-05: 0.04% over its bound. Worst at [3, 7]."
    )
    sides = []
    for point in page.locator(".plot td").all():
        is_above = middle(point.locator("circle, path")) < middle(point.locator(".bound")) - 1
        sides.append((point.locator(".beyond").count() == 1, is_above))
    assert sides == [(False, False)] * 3 + [(True, True)] * 3


def test_errors_are_ranked_by_their_bound_and_by_their_growth_beside_the_baseline(show):
    now = {CONV: measured(9e-4), NORM: measured(2e-4), LOAD: measured(2e-3)}
    before = {CONV: measured(8e-4), NORM: measured(1e-5), LOAD: measured(2e-3)}
    page = show(run_of(cell(now)), run_of(cell(before)))
    expect(ranked(page)).to_have_text([LOAD])
    choice(page, "Nearest").click()
    expect(ranked(page)).to_have_text([CONV, NORM])
    choice(page, "Grew most since main").click()
    expect(ranked(page)).to_have_text([NORM, CONV])

    row = page.locator("#ranking button").first
    expect(row).to_contain_text("20% of its bound0.0002 against 0.00120×from 1e-05 on main")
    row.click()
    assert middle(page.locator(".plot .within")) < middle(page.locator(".plot .before"))


def test_every_plot_can_be_reached(show):
    def case():
        records = (Comparison(f"output{n}", 1e-5 * (n + 1), 1e-3) for n in range(8))
        return CaseResult("passed", comparisons=tuple(records))

    page = show(run_of(cell({f"t::case{test}": case() for test in range(300)})))
    expect(page.locator("#errors-shown")).to_have_text("first 12 of 2,400 comparisons")
    page.fill("#error-search", "case299 output7")
    page.locator("#ranking button").click()
    expect(page.locator("figure")).to_have_count(8)
    assert is_uncovered(page.locator("figcaption").last)


def test_the_example_run_shows_its_recorded_errors(show):
    page = show(load_results(REPOSITORY / "reports/example"))
    expect(page.locator("#ranking li").first).to_contain_text("255× its bound0.0255 against 0.0001")
    expect(page.locator("#ranking li")).to_have_count(10)
    page.locator("#ranking button").first.click()
    plot = page.locator(".plot").first
    assert (plot.locator(".within").count(), plot.locator(".beyond").count()) == (2, 1)


def test_the_errors_that_assert_close_states_are_ranked_too(show, tmp_path):
    run = shutil.copytree(REPOSITORY / "reports/example", tmp_path / "run")
    for junit in run.glob("*/junit.xml"):
        junit.write_text(junit.read_text().replace("torchmatrix.error.", "unrelated."))
    page = show(load_results(run))
    expect(page.locator("#ranking li").first).to_contain_text("277× its bound0.0277 against 0.0001")
    expect(page.locator("#ranking li")).to_have_count(5)
