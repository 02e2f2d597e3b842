"""GitHub can repeat a run for 30 days. It does so at the run's old commit, whatever has happened since."""

from builder.nightly import actions
from builder.nightly.github import GitHub


def is_overtaken(github: GitHub) -> bool:
    """Whether this is a repeat of a run after which the workflow has run again on its branch."""
    if actions.variable("GITHUB_RUN_ATTEMPT") == "1":
        return False  # the workflow's `concurrency` keeps first attempts in order
    this = github.call("GET", f"/actions/runs/{actions.variable('GITHUB_RUN_ID')}").json()
    # GitHub promises no order for this list.
    for page in github.pages(f"/actions/workflows/{this['workflow_id']}/runs"):
        for run in page["workflow_runs"]:
            if run["run_number"] > this["run_number"] and run["head_branch"] == this["head_branch"]:
                return True
    return False
