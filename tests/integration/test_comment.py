"""`torchmatrix comment` as a process, over HTTP."""

import os
import subprocess
import sys

import pytest
from integration.github_server import TOKEN, environment_for, serving
from unit.report.runs import (
    CONV,
    cell,
    cudnn_regression,
    distinct_failures,
    failed,
    run_of,
    write_run,
)

HEAD = "a" * 40


@pytest.fixture
def server():
    with serving() as server:
        server.heads = {7: HEAD, 8: "c" * 40}
        yield server


@pytest.fixture
def comment(server, tmp_path):
    def comment(*arguments, **variables):
        done = subprocess.run(
            [sys.executable, "-m", "torchmatrix", "comment", *map(str, arguments)],
            cwd=tmp_path,
            env=environment_for(server, os.environ) | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        assert TOKEN not in done.stdout + done.stderr
        return done

    return comment


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path / "run", cudnn_regression()[0])


def test_a_blocking_report_is_posted_once_and_is_a_success(comment, server, run, tmp_path):
    baseline = write_run(tmp_path / "main", cudnn_regression()[1])
    arguments = (run, "--pr", 7, "--baseline", baseline, "--head", HEAD, "--details", server.origin)
    assert [comment(*arguments).returncode for _ in range(2)] == [0, 0]
    assert server.writes == ["POST"]
    body = server.comments[0]["body"]
    assert "2 new failures, only with cuDNN ≥ 9.8.0.87; 1 also fails on main" in body
    assert body.endswith(f"[Logs and the full report]({server.origin})\n")


def test_anyones_junit_files_can_be_posted(comment, server, tmp_path):
    for name, result in (("torch2.5.1", ""), ("torch2.6.0", '<failure message="refused"/>')):
        xml = f'<testsuite><testcase classname="t" name="load">{result}</testcase></testsuite>'
        (tmp_path / f"{name}.xml").write_text(xml)
    assert comment(tmp_path, "--pr", 7).returncode == 0
    assert "only with torch ≥ 2.6.0" in server.comments[0]["body"]


def test_3000_failures_are_accepted_and_the_token_in_one_is_not_posted(comment, server, tmp_path):
    tests = distinct_failures(3_000) | {CONV: failed(TOKEN), "a::b": failed(TOKEN)}
    assert comment(write_run(tmp_path / "run", run_of(cell(tests))), "--pr", 7).returncode == 0
    body = server.comments[0]["body"]
    assert "Shortened to fit a comment" in body
    assert "```text\n***\n```" in body


@pytest.mark.parametrize(
    ("arguments", "status", "explanation"),
    [
        (("--pr", 8, "--head", HEAD), 3, "belongs to another pull request"),
        (("--pr", 8, "--head", "c" * 40), 2, "a run of another commit"),
        (("--pr", 9), 3, "Check the number"),
        (("--pr", "7\n::error::x"), 2, "give the pull request's number"),
    ],
)
def test_nothing_goes_to_the_wrong_pull_request(
    comment, server, run, arguments, status, explanation
):
    done = comment(run, *arguments)
    assert (done.returncode, server.writes) == (status, [])
    assert explanation in done.stderr
    assert "::error" not in done.stderr


def test_a_missing_token_is_bad_usage(comment, server, run):
    done = comment(run, "--pr", 7, GITHUB_TOKEN="")
    assert (done.returncode, server.requests) == (2, [])
    assert done.stderr.startswith("error: GITHUB_TOKEN is not set")


def test_a_run_folder_that_does_not_validate_is_not_posted(comment, server, run):
    (run / "run.json").write_text('{"format": 1, "id": ["not text"]}')
    done = comment(run, "--pr", 7)
    assert (done.returncode, server.requests) == (3, [])
    assert "run.json is unreadable" in done.stderr
