"""Finding a test, opening it, and sharing a link to it."""

import pytest
from integration.page.pages import choice, forty_cells, is_uncovered, names
from playwright.sync_api import expect
from unit.report.runs import CONV, LOAD, NORM, PASSED, cell, cudnn_regression, failed, run_of

from torchmatrix.model.results import RunResults
from torchmatrix.model.run import Stage
from torchmatrix.report.page import details


def test_new_existing_and_fixed_are_marked_and_filtered(show):
    page = show(*forty_cells())
    expect(names(page)).to_have_text([CONV, LOAD, NORM])
    for title, tests in (("New", [CONV, LOAD]), ("Fixed", [NORM]), ("Existing", [LOAD])):
        choice(page, title).click()
        expect(names(page)).to_have_text(tests)
    marks = page.locator("#grid .mark").evaluate_all("(all) => all.map((n) => n.classList[1])")
    assert marks == ["passed"] * 16 + ["new"] * 8 + ["existing"] * 16

    page.locator("#grid .new").first.click()
    expect(page.locator("#panel .outcome")).to_contain_text("On main it passed.")
    page.locator("#panel .tile.existing").first.click()
    expect(page.locator("#panel .outcome")).to_contain_text("On main it failed.")
    expect(page.locator("#panel details")).to_contain_text("What it said on mainUnpicklingError")


def test_search_takes_words_of_a_message_and_node_ids(show):
    in_class = "tests.test_ops.TestBig::test_shape[2 x 3-a/b.py]"
    run, baseline = cudnn_regression()
    run.cells[0].tests[in_class] = PASSED
    page = show(run, baseline)
    searches = {
        "LONG ago": [LOAD],
        "test_conv[": [CONV],
        "tests/test_ops.py::test_conv[3x3]": [CONV],
        "FAILED repo/tests/test_ops.py::test_norm - AssertionError: not...": [NORM],
        "'tests/test_ops.py::TestBig::test_shape[2 x 3-a/b.py]'": [in_class],
        in_class: [in_class],
        "tests/test_other.py::test_norm": [],
    }
    for query, tests in searches.items():
        page.fill("#search", query)
        assert names(page).all_text_contents() == tests, query


def test_choosing_a_cell_lists_its_tests_with_their_messages(show):
    page = show(*cudnn_regression())
    page.select_option("#cell-filter", label="cuDNN 9.7.1.26")
    expect(page.locator("#list li")).to_have_text(
        [f"={LOAD}also fails on mainValueError: broken long ago"]
    )
    page.locator("#cells .tile.blocked").click()
    page.get_by_role("button", name="Show this cell's tests").click()
    expect(names(page)).to_have_text([CONV, NORM, LOAD])
    page.get_by_role("button", name="Show both tests").click()
    expect(page.locator("#grid tbody th")).to_have_text([CONV, NORM])


def test_a_link_shows_what_its_sender_saw_and_back_undoes_each_step(show):
    page = show(*cudnn_regression())
    choice(page, "New").click()
    page.locator("#search").press_sequentially("conv")
    page.locator("#grid .new").click()
    page.reload()
    expect(page.locator("#panel h2")).to_have_text(CONV)
    expect(page.locator("#panel .outcome")).to_contain_text("new failure · cuDNN 9.8.0.87")
    expect(names(page)).to_have_text([CONV])

    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()
    page.go_back()
    expect(page.locator("#search")).to_have_value("")
    expect(names(page)).to_have_text([CONV, NORM])
    page.go_back()
    expect(names(page)).to_have_text([CONV, NORM, LOAD])


def test_a_link_from_another_run_says_what_is_not_there(show):
    page = show(*cudnn_regression(), fragment="#show=constructor&cell=x&finding=9&test=gone")
    expect(page.get_by_role("dialog")).to_contain_text("This run has no such test.")
    expect(names(page)).to_have_text([CONV, NORM, LOAD])


def test_a_click_gives_the_message_log_difference_and_command(show, tmp_path):
    (tmp_path / "test.log").write_text("early\n" * 9_000 + "the last line\n")
    logged = {"folder": tmp_path, "stages": (Stage("test", 1, log="test.log"),)}
    broken = {CONV: failed("not close", "the traceback")}
    page = show(
        run_of(
            cell({CONV: PASSED}, "2.4.0", packages={"torch": "2.4.0", "triton": "3.0"}),
            cell({CONV: PASSED}, packages={"torch": "2.7.1", "triton": "3.3"}),
            cell(broken, cudnn="9.8.0.87", packages={"torch": "2.7.1", "triton": "3.4"}, **logged),
        )
    )
    page.locator("#grid .failed").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.locator("pre")).to_contain_text(["not close", "the traceback", "the last line"])
    expect(dialog.locator(".plain td")).to_have_text(
        ["cudnn", "9.7.1.26", "9.8.0.87", "triton", "3.3", "3.4"]
    )
    expect(dialog.locator("code")).to_have_text(
        f"torchmatrix run --cell torch2.7.1-cuda12.8-cudnn9.8.0.87 --test '{CONV}'"
    )


def long_traceback(test, torch):
    frames = (f"{test}.py:{line}: in frame\n>   step({line})\n" for line in range(400))
    return f"{''.join(frames)}E   wrong in {torch}"


def hundred_failures():
    cells = []
    for torch in ("2.7.1", "2.8.0"):
        tests = {f"t::case{n:03}": failed(detail=long_traceback(n, torch)) for n in range(100)}
        cells.append(cell(tests, torch))
    return run_of(*cells)


def test_every_failure_has_its_whole_traceback(show):
    run = hundred_failures()
    page = show(run)
    assert page.locator("script.pack").count() > 1
    for number in (0, 35, 99):
        test = f"t::case{number:03}"
        page.evaluate("(to) => { location.hash = to }", f"test={test}&in={run.cells[1].record.id}")
        expect(page.locator("#panel h2")).to_have_text(test)
        assert page.locator("#panel pre").last.text_content() == long_traceback(number, "2.8.0")


def test_a_page_that_is_full_keeps_one_traceback_of_each_test(show, monkeypatch):
    monkeypatch.setattr(details, "_ALL_PACKED_BYTES", 1)
    page = show(hundred_failures(), fragment="#test=t::case099")
    expect(page.locator("#panel pre").last).to_contain_text("E   wrong in 2.7.1")
    page.locator("#panel .tile").last.click()
    expect(page.locator("#panel pre").last).to_contain_text("in one cell only")


def test_it_works_from_the_keyboard(show):
    page = show(*cudnn_regression())
    for key in ("/", "Tab", "Tab", "ArrowDown", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#panel h2")).to_have_text(NORM)
    for key in ("Tab", "Tab", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#panel .outcome")).to_contain_text("passed · cuDNN 9.7.1.26")
    page.keyboard.press("j")
    expect(page.locator("#panel h2")).to_have_text(LOAD)
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.locator("#grid td").nth(3)).to_be_focused()


def test_a_panel_opens_with_the_focus_on_close(show):
    page = show(*cudnn_regression())
    for _ in range(2):  # the second time, the arrows before it are shown already
        page.locator("#grid td").first.click()
        expect(page.locator("#close")).to_be_focused()
        page.keyboard.press("Escape")
        expect(page.get_by_role("dialog")).to_be_hidden()


@pytest.mark.parametrize("width", [760, 390])
def test_the_focus_is_never_under_the_names_or_the_headings(show, width):
    page = show(*forty_cells(), width=width, fragment="#show=all")
    for key in ("/", "Tab", "Tab", "End", *["ArrowDown"] * 32):
        page.keyboard.press(key)
    for key in ["ArrowUp"] * 28 + ["ArrowLeft"] * (30 if width > 390 else 0):
        page.keyboard.press(key)
    assert is_uncovered(page.locator("#results :focus"))


def test_a_long_list_comes_a_page_at_a_time(show):
    tests = {f"t::case{n:03}": PASSED for n in range(150)}
    page = show(RunResults((cell(tests), cell(tests, "2.8.0"))))
    expect(page.get_by_role("status")).to_have_text("first 100 of 150 tests")
    page.get_by_role("button", name="Show more").click()
    expect(names(page)).to_have_count(150)
    page.locator("#grid td").last.click()
    expect(page.locator("#panel h2")).to_have_text("t::case149")
    expect(page.locator("#panel code")).to_have_count(0)
