"""A loopback server that behaves as GitHub's REST documentation says, for the routes in use."""

import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlencode, urlsplit

REPOSITORY = "example/kernels"
TOKEN = "loopback-token-0123456789"
ACTIONS = "github-actions[bot]"
BODY_LIMIT = 65_536


@dataclass
class Fault:
    """What the next request with this method gets in place of its answer. No status hangs up."""

    method: str
    status: int | None
    message: str = "Server Error"
    headers: dict = field(default_factory=dict)
    carried_out: bool = False


class GitHubServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.prefix = ""
        self.login = ACTIONS
        self.writable = True
        self.heads = {}
        self.ancestry = []
        self.issues = []
        self.comments = []
        self.faults = []
        self.requests = []
        self.link_origin = None
        self._ids = count(1_000)

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.server_port}"

    @property
    def variables(self):
        return {
            "GITHUB_API_URL": self.origin + self.prefix,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_TOKEN": TOKEN,
        }

    @property
    def writes(self):
        return [method for method, path in self.requests if method != "GET" and "/repos/" in path]

    def add_comment(self, number, body, login):
        return self._add(self.comments, login, issue=number, body=body)

    def add_issue(self, login, **fields):
        return self._add(self.issues, login, number=100 + len(self.issues), state="open", **fields)

    def _add(self, posts, login, **fields):
        number = next(self._ids)
        address = f"{self.origin}/posts/{number}"
        posts.append({"id": number, "user": {"login": login}, "html_url": address, **fields})
        return posts[-1]

    def answer(self, method, path, query, fields):
        if (method, path) == ("POST", self.prefix.removesuffix("/v3") + "/graphql"):
            return 200, {"data": {"viewer": {"login": self.login}}}
        if (method, path) == ("GET", f"{self.prefix}/user"):
            return _FORBIDDEN if self.login.endswith("[bot]") else (200, {"login": self.login})
        if method != "GET" and not self.writable:
            return _FORBIDDEN
        if len(fields.get("body", "")) > BODY_LIMIT or len(fields.get("title", "")) > 256:
            return 422, {"message": "Validation Failed"}
        repository = f"{self.prefix}/repos/{REPOSITORY}/"
        if not path.startswith(repository):
            return _NOT_FOUND
        parts = [int(p) if p.isdigit() else p for p in path.removeprefix(repository).split("/")]
        numbers = [*self.heads, *(issue["number"] for issue in self.issues)]
        match method, parts:
            case "GET", ["pulls", number] if number in self.heads:
                return 200, {"head": {"sha": self.heads[number]}, "base": {"ref": "main"}}
            case "GET", ["compare", commits]:
                return self._compare(*commits.split("..."))
            case "GET", ["issues"]:
                return 200, [i for i in self.issues if i["state"] == query.get("state", "open")]
            case "POST", ["issues"]:
                return 201, self.add_issue(self.login, **fields)
            case "PATCH", ["issues", number]:
                return _edit(self.issues, "number", number, fields)
            case "GET", ["issues", number, "comments"] if number in numbers:
                return 200, [comment for comment in self.comments if comment["issue"] == number]
            case "POST", ["issues", number, "comments"] if number in numbers:
                return 201, self.add_comment(number, fields["body"], self.login)
            case "PATCH", ["issues", "comments", number]:
                return _edit(self.comments, "id", number, fields)
        return _NOT_FOUND

    def _compare(self, base, head):
        if base not in self.ancestry or head not in self.ancestry:
            return _NOT_FOUND
        ahead = self.ancestry.index(head) > self.ancestry.index(base)
        return 200, {"status": "ahead" if ahead else "behind"}


_FORBIDDEN = 403, {"message": "Resource not accessible by integration"}
_NOT_FOUND = 404, {"message": "Not Found"}


def _edit(posts, key, value, fields):
    for post in posts:
        if post[key] == value:
            post.update(fields)
            return 200, post
    return _NOT_FOUND


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        server, url = self.server, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        fields = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        server.requests.append((self.command, url.path))
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self._reply(401, {"message": "Bad credentials"})
        if fault := next((each for each in server.faults if each.method == self.command), None):
            server.faults.remove(fault)
            if fault.carried_out:
                server.answer(self.command, url.path, query, fields)
            return fault.status and self._reply(
                fault.status, {"message": fault.message}, fault.headers
            )
        status, answer = server.answer(self.command, url.path, query, fields)
        if isinstance(answer, list):
            return self._reply_with_page(answer, url.path, query)
        return self._reply(status, answer)

    do_GET = do_POST = do_PATCH = _handle

    def _reply_with_page(self, items, path, query):
        page, size = int(query.get("page", 1)), min(100, int(query.get("per_page", 30)))
        origin = self.server.link_origin or self.server.origin
        following = f"{origin}{path}?{urlencode(query | {'page': page + 1})}"
        link = {"Link": f'<{following}>; rel="next"'} if page * size < len(items) else {}
        self._reply(200, items[(page - 1) * size : page * size], link)

    def _reply(self, status, answer, headers=None):
        body = json.dumps(answer).encode()
        self.send_response(status)
        own = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in (own | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with GitHubServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def environment_for(server, inherited):
    """Return variables in which nothing names a real GitHub or a real job."""
    foreign = re.compile(r"GITHUB_|GH_|RUNNER_")
    kept = {name: value for name, value in inherited.items() if not foreign.match(name)}
    return kept | server.variables | {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
