"""Replays a workflow's own shell steps. Each job gets a fresh clone of a bare repository, and a cache of its own."""

import fnmatch
import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.support.github import Artifact, GitHub
from tests.support.projects import commit, git, write_files

# These prepare a hosted runner, and here would only harm the machine.
SKIPPED = ("Install", "Make room")
BRANCH = "trunk"
# The two steps that make a night red.
FAILURE = "report: Report, and fail while a blocking failure stands"
OUTAGE = "report: Summarise, and fail on an outage"


def evaluate(expression, context):
    def as_python(match):
        word = match[0]
        if word[0] == "'" or word in ("fromJSON", "join"):
            return word
        return "False" if word == "cancelled()" else repr(context.get(word, ""))

    text = re.sub(r"'[^']*'|cancelled\(\)|[A-Za-z][\w.-]*", as_python, expression)
    text = re.sub(r"!(?!=)", " not ", text.replace("&&", " and ").replace("||", " or "))
    return eval(text.strip(), {"fromJSON": json.loads, "join": ",".join})


def expand(value, context):
    if not isinstance(value, str):
        return value
    if whole := re.fullmatch(r"\$\{\{([^}]*)\}\}", value):
        return evaluate(whole[1], context)
    return re.sub(r"\$\{\{([^}]*)\}\}", lambda match: str(evaluate(match[1], context)), value)


def as_texts(mapping, context):
    values = {key: expand(value, context) for key, value in mapping.items()}
    return {key: json.dumps(value) if isinstance(value, bool) else str(value) for key, value in values.items()}


def is_due(part, context, *, all_went_well):
    """Whether a job or a step runs. A condition that asks no status asks for success too."""
    condition = part.get("if", "yes")
    return expand(condition, context) and (all_went_well or "cancelled()" in condition)


@dataclass
class Repository:
    """The user's `project`, its copy on GitHub, and the nights that have run there."""

    project: object
    github: GitHub
    folder: Path
    context: dict = field(default_factory=dict)  # such as vars.NAME, secrets.NAME, or a job's output to replace
    runners: dict = field(default_factory=dict)  # the variables of each self-hosted runner, by its label

    def __post_init__(self):
        self.origin = self.folder / "origin.git"
        git(self.folder, "init", "--bare", f"--initial-branch={BRANCH}", self.origin)
        git(self.project.path, "init", f"--initial-branch={BRANCH}")

    def push(self, tag=None, branch=BRANCH):
        commit(self.project.path, tag)
        git(self.project.path, "push", "--tags", self.origin, f"HEAD:refs/heads/{branch}")

    def git(self, *arguments):
        return subprocess.check_output(["git", *arguments], cwd=self.origin, text=True)

    def night(self, branch=BRANCH):
        night = Night(self, len(self.github.runs) + 1, branch, self.git("rev-parse", branch).strip())
        self.github.runs[night.number] = branch
        night.run()
        return night


@dataclass
class Night:
    repository: Repository
    number: int
    branch: str
    commit: str
    attempt: int = 1
    context: dict = field(default_factory=dict)  # with how each job ended, and its outputs
    failed: list = field(default_factory=list)  # "job: step"
    deployed: dict | None = None  # the files of the Pages site
    summary: str = ""
    log: str = ""

    def artifact(self, pattern):
        """The files of this night's artifacts whose names match."""
        artifacts = [artifact for artifact in self.repository.github.artifacts if artifact.run == self.number]
        matching = [artifact for artifact in artifacts if fnmatch.fnmatch(artifact.name, pattern)]
        return {name: data for artifact in matching for name, data in artifact.files.items()}

    def again(self, job=None):
        """The next attempt, at the same commit: of a job and those that need it, or else of all jobs.

        GitHub then forgets the run's artifacts: https://github.com/actions/upload-artifact/issues/585
        """
        if job is None:
            self.forget("*")
        context = dict(self.context) if job else {}
        night = Night(self.repository, self.number, self.branch, self.commit, self.attempt + 1, context)
        night.run(job)
        return night

    def forget(self, pattern):
        artifacts = self.repository.github.artifacts
        artifacts[:] = [
            each for each in artifacts if each.run != self.number or not fnmatch.fnmatch(each.name, pattern)
        ]

    def run(self, first_job=None):
        workflow = yaml.safe_load(self.repository.git("show", f"{self.commit}:.github/workflows/nightly.yml"))
        due = {first_job or "plan"}
        context = self.context
        context |= {"github.ref_name": self.branch, "github.event.repository.default_branch": BRANCH}
        context["github.run_attempt"] = str(self.attempt)
        context["github.event_name"] = "schedule" if self.branch == BRANCH else "workflow_dispatch"
        for name, job in workflow["jobs"].items():
            context |= self.repository.context
            needs = [job["needs"]] if isinstance(job.get("needs"), str) else job.get("needs", [])
            if not due.intersection([name, *needs]):
                continue
            due.add(name)
            went_well = all(context[f"needs.{other}.result"] == "success" for other in needs)
            if not is_due(job, context, all_went_well=went_well):
                context[f"needs.{name}.result"] = "skipped"
                continue
            failed_before = len(self.failed)
            for index, entry in enumerate(_entries(job, context)):
                own = context | {f"matrix.{key}": value for key, value in entry.items()} | {"strategy.job-index": index}
                _Job(self, workflow, job, entry.get("cell", name), own).run()
            context |= {
                f"needs.{name}.outputs.{key}": text for key, text in as_texts(job.get("outputs", {}), own).items()
            }
            context[f"needs.{name}.result"] = "failure" if self.failed[failed_before:] else "success"


def _entries(job, context):
    matrix = job.get("strategy", {}).get("matrix")
    if matrix is None:
        return [{}]
    if isinstance(matrix, str):
        return expand(matrix, context)["include"]
    entries = [{key: value} for key, values in matrix.items() for value in expand(values, context)]
    assert entries, "GitHub fails a job whose matrix is empty"
    return entries


class _Job:
    def __init__(self, night, workflow, job, name, context):
        self.night, self.job, self.name, self.context = night, job, name, context
        repository = night.repository
        self.home = repository.folder / "runner"
        self.work = self.home / "work"
        self.folder = workflow["defaults"]["run"]["working-directory"]
        context["runner.temp"] = str(self.home / "temp")
        context["github.token"] = ",".join(f"{scope}={level}" for scope, level in job["permissions"].items())
        own = as_texts(workflow["env"] | job.get("env", {}), context)
        context |= {f"env.{key}": value for key, value in own.items()}
        of_runner = repository.runners.get(context.get("matrix.runner"), {})
        cache = {"TORCHMATRIX_CACHE": str(self.home / "cache")}
        self.env = repository.project.env | cache | of_runner | repository.github.variables | own
        self.env |= {
            "PATH": f"{Path(sys.executable).parent}:{self.env['PATH']}",
            "RUNNER_TEMP": context["runner.temp"],
            "GITHUB_WORKSPACE": str(self.work),
            "GITHUB_REF_NAME": night.branch,
            "GITHUB_RUN_ID": str(night.number),
            "GITHUB_RUN_ATTEMPT": str(night.attempt),
            "GITHUB_OUTPUT": str(self.home / "output"),
            "GITHUB_STEP_SUMMARY": str(self.home / "summary"),
        }

    def run(self):
        shutil.rmtree(self.home, ignore_errors=True)
        (self.home / "temp").mkdir(parents=True)
        self.work.mkdir()
        all_went_well = True
        for step in self.job["steps"]:
            if step.get("name") in SKIPPED or not is_due(step, self.context, all_went_well=all_went_well):
                continue
            if "uses" in step:
                self._act(step["uses"].split("/")[1].split("@")[0], as_texts(step.get("with", {}), self.context))
            elif self._shell(step):
                self.night.failed.append(f"{self.name}: {step['name']}")
                all_went_well = False

    def _shell(self, step):
        write_files(self.home, {"output": "", "summary": ""})
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", step["run"]],
            cwd=self.work / step.get("working-directory", self.folder),
            env=self.env | as_texts(step.get("env", {}), self.context),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.night.log += f"== {self.name}: {step['name']}: {done.returncode}\n{done.stdout}"
        self.night.summary += (self.home / "summary").read_text()
        assert "Traceback (most recent call last):\n  File" not in done.stdout, self.night.log
        outputs = (line.partition("=") for line in (self.home / "output").read_text().splitlines())
        self.context |= {f"steps.{step.get('id')}.outputs.{key}": value for key, _, value in outputs}
        self.context[f"steps.{step.get('id')}.outcome"] = "failure" if done.returncode else "success"
        return done.returncode

    def _act(self, action, inputs):
        night, path = self.night, self.work / inputs.get("path", "")
        if action == "checkout":
            self._check_out(inputs)
        elif action in ("upload-artifact", "upload-pages-artifact"):
            files = {str(file.relative_to(path)): file.read_bytes() for file in path.rglob("*") if file.is_file()}
            if files:
                if inputs.get("overwrite") == "true":
                    night.forget(inputs["name"])
                assert not night.artifact(inputs["name"]), "A run cannot hold two artifacts of one name"
                night.repository.github.artifacts.append(Artifact(night.number, inputs["name"], files, night.branch))
        elif action == "download-artifact":
            write_files(path, night.artifact(inputs.get("pattern") or inputs["name"]))
        elif action == "deploy-pages":
            assert self.job["permissions"] == {"pages": "write", "id-token": "write"}
            night.deployed = night.artifact(inputs["artifact_name"])

    def _check_out(self, inputs):
        depth = [] if inputs["fetch-depth"] == "0" else ["--depth=1", "--no-tags"]
        git(self.home, "clone", *depth, f"--branch={self.night.branch}", self.night.repository.origin.as_uri(), "work")
        git(self.work, "reset", "--hard", self.night.commit)
        # As in a private repository, git gets nowhere without the token.
        nowhere = str(self.home / "nowhere")
        if inputs["persist-credentials"] != "true":
            git(self.work, "remote", "set-url", "origin", nowhere)
        if self.job["permissions"]["contents"] != "write":
            git(self.work, "remote", "set-url", "--push", "origin", nowhere)
