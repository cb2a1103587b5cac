import time

import pytest
from integration.github_server import ACTIONS, TOKEN, Fault, serving

from torchmatrix.model.errors import UnavailableError, UsageError
from torchmatrix.publish.comment import Stamp, post_comment

PULL = 7
FIRST, SECOND, THIRD = (letter * 40 for letter in "abc")


@pytest.fixture
def post(server, connect):
    server.heads[PULL] = FIRST

    def post(report, commit=FIRST, started=0, **variables):
        return post_comment(connect(**variables), PULL, report, Stamp(commit, started))

    return post


def reports(server):
    return [comment["body"].partition("\n")[2] for comment in server.comments]


@pytest.mark.parametrize("prefix", ["", "/api/v3"], ids=["public", "enterprise"])
@pytest.mark.parametrize("login", [ACTIONS, "release-account", "an-app[bot]"])
def test_one_comment_is_found_on_any_page_among_copies_of_it(server, post, login, prefix):
    server.login, server.prefix = login, prefix
    post("first")
    ours = server.comments.pop()
    for _ in range(120):
        server.add_comment(PULL, ours["body"], "a-reviewer")
        server.add_comment(PULL, f"> {ours['body']}", login)
    server.add_comment(PULL, ours["body"], "another-app[bot]")
    server.add_comment(PULL, None, "a-reviewer")["user"] = None  # A deleted account.
    server.comments.append(ours)

    assert post("second").startswith("Updated")
    assert ours["body"].endswith("\nsecond")
    assert server.writes == ["POST", "PATCH"]


def test_an_unchanged_report_is_not_written_again(server, post):
    post("same\n", started=1)
    server.comments[0]["body"] = server.comments[0]["body"].strip().replace("\n", "\r\n")
    assert "up to date" in post("same\n", started=2)
    assert server.writes == ["POST"]


@pytest.mark.parametrize(
    ("head", "ancestry", "started"),
    [
        pytest.param(SECOND, [], (2, 1), id="the newer is the head, though it started first"),
        pytest.param(THIRD, [FIRST, SECOND, THIRD], (2, 1), id="the head has moved past both"),
        pytest.param(THIRD, [], (1, 2), id="both were force-pushed away"),
    ],
)
def test_the_newer_commit_wins_in_either_order(server, post, head, ancestry, started):
    server.heads[PULL], server.ancestry = head, ancestry
    post("older", FIRST, started[0])
    post("newer", SECOND, started[1])
    assert "newer commit" in post("older", FIRST, started[0])
    assert reports(server) == ["newer"]


def test_a_commit_that_is_no_commit_cannot_reach_the_marker():
    assert Stamp.of("x --> @everyone", None) == Stamp(None, 0)


@pytest.mark.parametrize("status", [502, None], ids=["bad gateway", "lost connection"])
@pytest.mark.parametrize("carried_out", [False, True])
def test_a_server_error_never_posts_twice(server, post, status, carried_out):
    server.faults = [Fault("GET", status), Fault("POST", status, carried_out=carried_out)]
    post("report")
    assert reports(server) == ["report"]


def test_an_update_is_retried(server, post, waits):
    post("first")
    server.faults = [Fault("PATCH", 500), Fault("PATCH", 503)]
    post("second")
    assert (reports(server), waits) == (["second"], [1, 2])


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_server_that_stays_down_is_given_up_on(server, post, method):
    server.faults = [Fault(method, 500) for _ in range(50)]
    with pytest.raises(UnavailableError, match="500"):
        post("report")
    assert len(server.faults) == 45


@pytest.mark.parametrize(
    ("status", "message", "headers", "expected"),
    [
        (429, "Too Many Requests", {"retry-after": 7}, [7, 7]),
        (403, "Slow down", {"retry-after": 7, "x-ratelimit-remaining": 0}, [7, 7]),
        (403, "You have exceeded a secondary rate limit", {}, [60, 120]),
        (429, "Too Many Requests", {}, [60, 120]),
    ],
)
def test_rate_limits_are_obeyed(server, post, waits, status, message, headers, expected):
    server.faults = [Fault("POST", status, message, headers) for _ in range(2)]
    post("report")
    assert (reports(server), waits) == (["report"], expected)


def spent_until(moment):
    headers = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": moment}
    return Fault("GET", 403, "API rate limit exceeded", headers)


def test_a_spent_quota_is_waited_out(server, post, waits):
    reset = int(time.time()) + 600
    server.faults = [spent_until(reset)]
    post("report")
    assert time.time() + sum(waits) >= reset
    assert reports(server) == ["report"]


def test_a_quota_that_is_spent_for_an_hour_is_reported_at_once(server, post, waits):
    server.faults = [spent_until(int(time.time()) + 3_600)]
    with pytest.raises(UnavailableError, match="rate limit holds for another"):
        post("report")
    assert (len(server.requests), waits) == (1, [])


def test_a_missing_permission_is_named_and_not_retried(server, post, waits):
    server.writable = False
    with pytest.raises(UnavailableError, match=r"'pull-requests: write'.*fork"):
        post("report")
    assert (server.writes, waits) == (["POST"], [])


@pytest.mark.parametrize(
    ("variables", "error", "explanation"),
    [
        ({"GITHUB_TOKEN": ""}, UsageError, "GITHUB_TOKEN is not set"),
        ({"GITHUB_TOKEN": f"{TOKEN}\n{TOKEN}"}, UsageError, "characters that no token has"),
        ({"GITHUB_TOKEN": f"{TOKEN}-old"}, UnavailableError, "wrong or has expired"),
        ({"GITHUB_REPOSITORY": "kernels"}, UsageError, "OWNER/NAME"),
        ({"GITHUB_REPOSITORY": "example/other"}, UnavailableError, "404.*GITHUB_REPOSITORY"),
        ({"GITHUB_API_URL": "127.0.0.1"}, UsageError, "must start with https://"),
    ],
)
def test_bad_settings_are_explained_without_the_token(post, variables, error, explanation):
    with pytest.raises(error, match=explanation) as raised:
        post("report", **variables)
    assert TOKEN not in str(raised.value)


def test_a_server_that_echoes_the_token_does_not_get_it_printed(server, post, capsys):
    server.faults = [Fault("GET", 500, f"Bearer {TOKEN}"), Fault("POST", 400, f"Bearer {TOKEN}")]
    with pytest.raises(UnavailableError) as raised:
        post("report")
    for text in (capsys.readouterr().out, str(raised.value)):
        assert "Bearer ***" in text


def test_an_address_that_is_not_the_api_is_explained(server, post):
    server.faults = [Fault("GET", 200, "a sign-in page")]
    with pytest.raises(UnavailableError, match="ends in /api/v3"):
        post("report")


def test_the_token_follows_no_link_to_another_server(server, post):
    for _ in range(101):
        server.add_comment(PULL, "a review", "a-reviewer")
    with serving() as other:
        server.link_origin = other.origin
        with pytest.raises(UnavailableError, match="sent only to"):
            post("report")
        assert other.requests == []
