"""A stand-in for the part of GitHub's REST API that the nightly uses, which keeps its issues, runs and artifacts.

Its answers are written from GitHub's documentation, and not captured. A token is a job's permissions, as
"actions=read,issues=write", and a call that needs another one gets 403. Each page holds two entries.
"""

import io
import json
import re
import threading
import zipfile
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

REPOSITORY = "Team/demo"
REPOSITORY_ID = 1
WORKFLOW_ID = 7
LONGEST_BODY = 65_536
PAGE = 2


@dataclass
class Artifact:
    run: int
    name: str
    files: dict  # bytes by path
    branch: str = "trunk"
    from_repository: int = REPOSITORY_ID
    expired: bool = False


@dataclass
class GitHub:
    issues: list = field(default_factory=list)  # the oldest first, each with its `comments`
    artifacts: list = field(default_factory=list)  # the oldest first
    runs: dict = field(default_factory=dict)  # the branch of each run of the one workflow, by its id
    labels: set = field(default_factory=set)
    has_issues: bool = True
    refusal: int | None = None  # the status of every answer

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.variables = {
            "GITHUB_API_URL": f"http://127.0.0.1:{self._server.server_port}",
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_REPOSITORY": REPOSITORY,
        }
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add_issue(self, **fields):
        issue = {"number": len(self.issues) + 1, "state": "open", "locked": False, "comments": []} | fields
        self.issues.append(issue)
        return issue

    def answer(self, method, path, query, body, token):
        """The status, the JSON or bytes, and whether a list has more pages."""
        if self.refusal:
            return self.refusal, {"message": "Refused"}, False
        scope = {"actions": "actions", "issues": "issues", "labels": "issues"}.get(path.split("/")[1] if path else "")
        allowed = [f"{scope}=write", *([f"{scope}=read"] if method == "GET" else [])]
        if scope and not set(allowed) & set(token.split(",")):
            return 403, {"message": "Resource not accessible by integration"}, False
        if path.startswith("/issues") and not self.has_issues:
            return 410, {"message": "Issues are disabled for this repo"}, False
        if len(body.get("body", "")) > LONGEST_BODY or len(body.get("title", "")) > 256:
            return 422, {"message": "Validation Failed"}, False
        if method == "GET":
            return self._get(path, query)
        return *self._change(method, path, body), False

    def _get(self, path, query):
        start = (int(query.get("page", 1)) - 1) * PAGE
        if path == "":
            return 200, {"has_issues": self.has_issues}, False
        if path == "/issues":
            states = ("open", "closed") if query.get("state") == "all" else ("open",)
            issues = [
                each for each in self.issues[::-1] if query["labels"] in each["labels"] and each["state"] in states
            ]
            return 200, issues[start : start + PAGE], bool(issues[start + PAGE :])
        if path.startswith("/actions/runs/"):
            return 200, self._run(int(path.rpartition("/")[2])), False
        if path == f"/actions/workflows/{WORKFLOW_ID}/runs":
            runs = [self._run(number) for number in reversed(self.runs)]
            return 200, {"workflow_runs": runs[start : start + PAGE]}, bool(runs[start + PAGE :])
        if path == "/actions/artifacts":
            listed = [_listed(*entry) for entry in enumerate(self.artifacts) if entry[1].name == query["name"]]
            return 200, {"artifacts": listed[start : start + PAGE]}, bool(listed[start + PAGE :])
        artifact = self.artifacts[int(re.fullmatch(r"/actions/artifacts/(\d+)/zip", path)[1])]
        if artifact.expired:
            return 410, {"message": "Artifact has expired"}, False
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, data in artifact.files.items():
                archive.writestr(name, data)
        return 200, content.getvalue(), False

    def _run(self, number):
        return {"id": number, "run_number": number, "workflow_id": WORKFLOW_ID, "head_branch": self.runs[number]}

    def _change(self, method, path, body):
        if (method, path) == ("POST", "/labels"):
            status = 422 if body["name"] in self.labels else 201
            self.labels.add(body["name"])
            return status, {}
        if (method, path) == ("POST", "/issues"):
            return 201, self.add_issue(**body)
        number, is_comment = re.fullmatch(r"/issues/(\d+)(/comments)?", path).groups()
        issue = self.issues[int(number) - 1]
        assert method == ("POST" if is_comment else "PATCH")
        if is_comment:
            issue["comments"].append(body["body"])
            return 201, {}
        issue.update(body)
        return 200, issue


def _listed(number, artifact):
    run = {"id": artifact.run, "head_branch": artifact.branch}
    run |= {"repository_id": REPOSITORY_ID, "head_repository_id": artifact.from_repository}
    created = f"2026-01-01T00:{number:02}:00Z"
    return {"id": number, "expired": artifact.expired, "created_at": created, "workflow_run": run}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        token = self.headers["Authorization"].removeprefix("Bearer ")
        path = url.path.removeprefix(f"/repos/{REPOSITORY}")
        status, answer, has_more = self.server.github.answer(
            self.command, path, dict(parse_qsl(url.query)), body, token
        )
        self.send_response(status)
        if has_more:
            self.send_header("Link", '<https://github.example/next>; rel="next"')
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_GET = do_POST = do_PATCH = _serve

    def log_message(self, *_):
        pass
