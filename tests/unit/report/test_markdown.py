import re
from datetime import date

import pytest
from bs4 import BeautifulSoup
from cmarkgfm import Options, github_flavored_markdown_to_html
from hypothesis import example, given, settings
from hypothesis import strategies as st
from unit.report.runs import (
    CONV,
    CULPRIT,
    HOSTILE,
    LOAD,
    NORM,
    PASSED,
    WITHOUT_GPU,
    cell,
    cudnn_regression,
    distinct_failures,
    failed,
    flaky,
    judged,
    measured,
    one_wheel_in_two_torches,
    run_of,
    with_culprit,
)

from torchmatrix.model.policy import Known, Rule
from torchmatrix.model.results import CaseResult, RunResults
from torchmatrix.report import render
from torchmatrix.report.markup import block, code, prose, table

COMMENT_LIMIT = 65_536
OWN_TAGS = {"h3", "h4", "h5", "p", "ul", "li", "strong", "code", "pre", "details", "summary"}
OWN_TAGS |= {"table", "thead", "tbody", "tr", "th", "td", "sub", "br", "blockquote"}


def markdown(run, baseline=None, **policy):
    return render(*judged(run, baseline, **policy), "markdown", "main")


def as_github_parses(text):
    html = github_flavored_markdown_to_html(text, options=Options.CMARK_OPT_UNSAFE)
    return BeautifulSoup(html, "html.parser")


def text_outside(text, *tags):
    page = as_github_parses(text)
    for element in page.find_all(tags):
        element.extract()
    return page.get_text()


def test_a_new_failure_is_open_with_all_that_it_takes_to_act():
    report = markdown(*cudnn_regression())
    shown = text_outside(report, "details")
    for expected in (
        "commit aaaaaaaaaa · merge base bbbbbbbbbb",
        "Condition: cudnn>=9.8.0.87",
        "cuDNN last good 9.7.1.26, first bad 9.8.0.87",
        "nvidia-cudnn-cu12 9.7.1.26 → 9.8.0.87",
        "AssertionError: not close",
        f"torchmatrix run --cell torch2.7.1-cuda12.8-cudnn9.8.0.87 --test '{CONV}'",
        "Debian 12 · x86_64 · NVIDIA H100 · driver 580.65 · Python 3.11.7",
    ):
        assert expected in shown
    assert "broken long ago" in report
    assert "broken long ago" not in shown


def test_known_flaky_drift_and_fixed_are_folded():
    before = {CONV: measured(1e-5), LOAD: failed(), NORM: PASSED, "t::known": failed()}
    after = {CONV: measured(9e-4), LOAD: PASSED, NORM: flaky(), "t::known": failed()}
    known = (Known("t::known", "an upstream bug"),)
    page = as_github_parses(markdown(run_of(cell(after)), run_of(cell(before)), known=known))
    assert [summary.text for summary in page.find_all("summary")] == [
        "Known: 1 test",
        "Flaky: 1 test",
        "Drift: 1 test",
        "Fixed: 1 test",
    ]


def test_what_was_not_tested_is_never_folded():
    omitted = CaseResult("skipped", reason="omitted: too slow")
    skipped = CaseResult("skipped", reason="needs Triton")
    run = run_of(
        cell({CONV: PASSED, NORM: PASSED, LOAD: omitted}, warnings=("No device code.",)),
        cell({CONV: PASSED, NORM: skipped, LOAD: omitted}, "2.8.0"),
        cell({}, "2.9.0", status="setup-failed", cause="error: the disk is full"),
    )
    shown = text_outside(markdown(run, run, omit=(Rule("*load", "too slow"),)), "details")
    for expected in ("No device code.", "needs Triton", "in 2 cells: too slow"):
        assert expected in shown
    assert shown.count("the disk is full") == 1


def test_how_the_policy_and_the_baseline_were_applied_is_shown():
    known = (Known("*norm", "mended since"), Known("*conv*", "old", expires=date(2026, 1, 1)))
    baseline = run_of(cell({CONV: PASSED, NORM: PASSED}))
    run = run_of(cell({CONV: failed(), NORM: PASSED}, cudnn="9.8.0.87"))
    shown = text_outside(markdown(run, baseline, known=known, max_failed=2), "details")
    for expected in (
        "*norm is stale",
        "2026-01-01",
        "max_failed allows 2 failed tests in each cell",
        "was compared with torch2.7.1-cuda12.8-cudnn9.7.1.26",
    ):
        assert expected in shown


def test_confounded_axes_name_a_cell_that_would_separate_them():
    run = run_of(cell({CONV: PASSED}), cell({CONV: failed()}, "2.8.0", cudnn="9.10.2.21"))
    shown = text_outside(markdown(run))
    assert "torch>=2.8.0, or equally cudnn>=9.10.2.21" in shown
    assert "add a cell with torch 2.7.1, CUDA 12.8, cuDNN 9.10.2.21" in shown


def test_a_failed_build_shows_the_lines_after_the_first_error():
    cause = "[1/2] c++ ops.cpp\nops.cpp:3:9: error: no member 'x'\n    3 | tensor.x();"
    report = markdown(run_of(cell({}, status="build-failed", cause=cause)))
    assert "```text\nops.cpp:3:9: error: no member 'x'\n    3 | tensor.x();\n```" in report


def test_a_clean_run_is_a_few_lines():
    run = run_of(*(cell({CONV: PASSED}, f"2.{minor}.0") for minor in range(3, 17)))
    assert len(text_outside(markdown(run), "details").strip().split("\n")) <= 4


def test_the_grid_has_a_column_for_each_variant_and_names_torchs_own_cuda():
    cells = [
        cell({CONV: case}, axes={"variant": variant}, observed={"torch_cuda": "12.6"})
        for variant, case in (("default", PASSED), ("tf32", failed()))
    ]
    rows = as_github_parses(markdown(run_of(*cells))).find_all("tr")
    assert [[entry.text for entry in row.find_all(["th", "td"])] for row in rows] == [
        ["torch", "CUDA", "cuDNN", "default", "tf32"],
        ["2.7.1", "12.8 (torch: 12.6)", "9.7.1.26", "✅ 1 passed", "❌ 1 failed"],
    ]


def test_a_package_axis_has_columns_and_a_long_grid_is_folded():
    cells = [
        cell({CONV: case}, f"2.{minor}.0", axes={"numpy": numpy})
        for minor in range(3, 23)
        for numpy, case in (("1.26.4", PASSED), ("2.4.0", failed()))
    ]
    page = as_github_parses(markdown(run_of(*cells)))
    assert page.summary.text == "40 cells: ✅ 20 · ❌ 20"
    assert [th.text for th in page.details.find_all("th")][3:] == ["numpy 1.26.4", "numpy 2.4.0"]
    assert "only with numpy ≥ 2.4.0" in page.h5.text


def test_a_culprit_and_its_way_round_lead_the_facts():
    report = render(*with_culprit(*judged(*cudnn_regression())), "markdown")
    shown = text_outside(report, "details")
    assert f"Culprit: {CULPRIT.headline}\nPasses again with: nvidia-cudnn-cu12<9.8\nCond" in shown
    assert CULPRIT.report not in shown
    folded = [each.code.text.strip() for each in as_github_parses(report).find_all("details")[:2]]
    assert folded == [CULPRIT.known, CULPRIT.report]


def test_where_a_shared_wheel_works_is_open_and_its_interface_is_folded():
    report = markdown(one_wheel_in_two_torches())
    assert "passes with torch==2.7.1" in text_outside(report, "details")
    folded = as_github_parses(report).details.text
    assert "✅❌ ops-1-cp311.whl: 2 cells." in folded
    assert "is not within torch's stable ABI" in folded


def test_each_machine_has_one_line():
    cells = [cell({CONV: PASSED}, "2.6.0"), cell({CONV: PASSED}, "2.7.1")]
    run = run_of(*cells, cell({CONV: PASSED}, "2.8.0", machine=WITHOUT_GPU))
    assert [line.text for line in as_github_parses(markdown(run)).find_all("sub")] == [
        "Debian 12 · x86_64 · NVIDIA H100 · driver 580.65 · Python 3.11.7",
        "Debian 12 · x86_64 · no GPU · Python 3.11.7",
    ]


def test_files_from_elsewhere_get_no_command_that_would_not_work():
    report = markdown(RunResults(cudnn_regression()[0].cells))
    assert "torchmatrix run" not in report
    assert "rerun in the environment of torch2.7.1-cuda12.8-cudnn9.8.0.87" in report


def test_3000_failures_fit_and_every_one_is_accounted_for():
    tests = distinct_failures(3_000)
    new = list(tests)[-30:]
    baseline = run_of(cell(tests | dict.fromkeys(new, PASSED)))
    lost = cell({}, "2.8.0", status="setup-failed", cause="error: the disk is full")
    report = markdown(run_of(cell(tests), lost), baseline)

    assert len(report.encode()) < COMMENT_LIMIT
    assert all(test in report for test in new)
    assert "the disk is full" in text_outside(report, "details")
    in_full = report.count("##### 1 ")
    in_a_line, left_out = (
        int(re.search(rf"([\d,]+) findings {fate}", report)[1].replace(",", ""))
        for fate in ("cut to one line", "left out")
    )
    assert in_full >= 10
    assert in_a_line == len(re.findall(r"^- 1 .*failure", report, re.MULTILINE))
    assert in_full + in_a_line + left_out == 3_000


def test_3000_blocking_failures_do_not_crowd_out_an_untested_cell():
    lost = cell({}, "2.8.0", status="setup-failed", cause="error: the disk is full")
    report = markdown(run_of(cell(distinct_failures(3_000)), lost))
    assert len(report.encode()) < COMMENT_LIMIT
    assert "the disk is full" in text_outside(report, "details")


def test_huge_texts_and_many_cells_fit():
    huge = "`界<" * 30_000
    cells = [
        cell(
            {huge: failed(huge)},
            f"2.{n}.0",
            axes={"variant": f"{n}{'v' * 80}"},
            warnings=(f"{n}{huge[:900]}",),
        )
        for n in range(256)
    ]
    report = markdown(run_of(*cells))
    assert len(report.encode()) < COMMENT_LIMIT
    assert re.search(r"\d+ more cells \(0 passed\) not shown", report)


@pytest.mark.parametrize("with_baseline", [False, True])
def test_hostile_text_makes_no_markup_mention_or_link(with_baseline):
    tests = {HOSTILE: failed(HOSTILE, HOSTILE), f"a::{HOSTILE}": flaky(HOSTILE)}
    run = run_of(
        cell(dict.fromkeys(tests, PASSED), axes={"variant": "default"}),
        cell(tests, axes={"variant": HOSTILE}, warnings=(HOSTILE,), variables={HOSTILE: HOSTILE}),
        cell({}, "2.8.0", status="setup-failed", cause=HOSTILE),
        profile=HOSTILE,
    )
    verdict = judged(run, run if with_baseline else None, known=(Known("*none", HOSTILE),))
    report = render(*verdict, "markdown", "@team/<b>")

    assert {element.name for element in as_github_parses(report).find_all()} <= OWN_TAGS
    assert not re.search(r"@|#\d|:smile:|www\.|https:|<!--", text_outside(report, "code"))
    assert not re.search(r"[\x1b\x07\x9b\r\u202e]|##\[|^\s*::", report, re.MULTILINE)
    assert "<img src=x onerror=alert(1)>" in as_github_parses(report).get_text()
    assert as_github_parses(report).find_all(recursive=False)[-1].sub, "something was left open"


TRICKY = st.text(st.sampled_from(list("`*_~[]()<>!#@&|\\-+=:.1 aw$/;")), min_size=1, max_size=24)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(TRICKY.filter(str.strip))
@example("1. item")
@example("a\\|b")
@example("www.a.aw")
@example("a::w(`a |  @a) const.")
def test_any_text_reads_back_as_written(text):
    words = " ".join(text.split())
    paragraph = as_github_parses(prose(text))
    assert {element.name for element in paragraph.find_all()} <= {"p", "code"}
    assert paragraph.get_text().strip() == words
    assert as_github_parses(code(text)).code.text.strip() == text.strip()
    assert as_github_parses(block(text)).code.text == f"{text}\n"
    row = as_github_parses(table(["a", "b"], [[prose(text), "end"]])).find_all("td")
    assert [entry.text for entry in row] == [words, "end"]


@pytest.mark.parametrize(
    "signature",
    [
        "c10::cuda::SetDevice(signed char)",
        "at::Context::allowTF32CuDNN() const",
        "c10::check(int, char const*, std::map<int, bool> const&)",
    ],
)
def test_a_cpp_signature_is_one_piece_of_code(signature):
    assert prose(f"It lacks {signature}, (and more).") == f"It lacks `{signature}`, (and more)."
