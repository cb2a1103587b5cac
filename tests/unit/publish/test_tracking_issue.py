from integration.github_server import ACTIONS, Fault

from torchmatrix.publish.tracking import report_clean, report_failing, report_incomplete


def test_only_an_issue_of_our_own_is_taken_over(server, connect):
    report_failing(connect(), "night-1", "title", "report", None)
    body = server.issues.pop()["body"]
    server.add_issue("a-user", body=body)
    server.add_issue(ACTIONS, body=body, pull_request={})
    server.add_issue(ACTIONS, body="Another workflow's issue")

    report_clean(connect(), "night-2", "clean")
    assert [issue["state"] for issue in server.issues] == ["open"] * 3


def test_server_errors_duplicate_neither_the_issue_nor_its_comments(server, connect):
    for night in ("night-1", "night-2"):
        server.faults = [Fault("POST", 502, carried_out=True)]
        report_failing(connect(), night, "long " * 100, f"report of {night}", "news")
    (issue,), (comment,) = server.issues, server.comments
    assert issue["body"].endswith("report of night-2")
    assert comment["body"].endswith("news")


def test_incomplete_nights_keep_the_findings_and_only_the_latest_remark(server, connect):
    report_failing(connect(), "night-1", "title", "the findings\n", None)
    report_incomplete(connect(), "first remark")
    report_incomplete(connect(), "second remark")
    (issue,) = server.issues
    assert issue["state"] == "open"
    assert "the findings" in issue["body"]
    assert "first remark" not in issue["body"]
    assert issue["body"].endswith("second remark")


def test_nothing_is_written_while_no_issue_is_open(server, connect):
    report_incomplete(connect(), "remark")
    report_clean(connect(), "night-1", "clean")
    assert server.writes == []
