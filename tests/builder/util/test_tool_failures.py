"""A token that ran out is told from a login that is wrong.

Docker's lines were captured from 26.1 on both image stores, against tests/support/registry_front.py, and shortened.
The line about authn.nvidia.com is from https://github.com/hiyouga/LlamaFactory/issues/4765, and ECR's from
https://github.com/zendesk/samson/pull/1065.
"""

import pytest

from builder.errors import BuildFailed, Outage, TokenExpired
from builder.util import processes, tool_failures

NO_TOKEN = "failed to fetch anonymous token: unexpected status from GET request to {}/token: 401 Unauthorized"
LAYER_REFUSED = "failed to copy: httpReadSeeker: failed open: failed to authorize: " + NO_TOKEN.format("http://host")
PULLING = "a: Pulling from torch\n52e991d575ce: Pulling fs layer\n"
INDEX_REFUSED = "------\n > [2/2] RUN install:\n0.3 error: HTTP status client error (401 Unauthorized)\n------\n"


class Quiet:
    def log(self, line):
        pass

    note = log


@pytest.mark.parametrize(
    ("output", "words", "runs"),
    [
        (PULLING + "unauthorized: authentication required", "token ran out", 3),
        (PULLING + LAYER_REFUSED, "token ran out", 3),
        ("80cea5861001: Mounted from torch\nerrors:\nunauthorized: authentication required", "token ran out", 3),
        ("ERROR: failed to solve: " + LAYER_REFUSED, "token ran out", 1),
        ("ERROR: failed to solve: " + NO_TOKEN.format("https://authn.nvidia.com"), "token ran out", 1),
        ("ERROR: failed to solve: failed to authorize: " + NO_TOKEN.format("http://host"), "refused access", 1),
        ('Error response from daemon: Head "http://host/v2/torch/manifests/a": unauthorized', "refused access", 1),
        ("80cea5861001: Preparing\ndenied: requested access to the resource is denied", "refused access", 1),
        ("7c11c00e4dec: Waiting\nserver message: insufficient_scope: authorization failed", "refused access", 1),
        (INDEX_REFUSED + "ERROR: failed to solve: exit code: 2", "refused access", 1),
        ("name unknown: The repository with name 'torch' does not exist in the registry", "Create it", 1),
    ],
)
def test_what_a_refusal_means_and_whether_it_is_tried_again(monkeypatch, output, words, runs):
    commands = []

    def run(command, *options):
        commands.append(command)
        return processes.Finished(1, output)

    monkeypatch.setattr(processes, "run", run)
    monkeypatch.setattr(processes, "pause", lambda seconds: None)
    done = tool_failures.persist(["docker"], Quiet())
    failure = tool_failures.diagnose(done.output, BuildFailed("It does not build:"))
    assert type(failure) is (TokenExpired if words == "token ran out" else Outage)
    assert words in str(failure)
    assert len(commands) == runs
