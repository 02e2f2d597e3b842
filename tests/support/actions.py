"""Replays a workflow's own shell steps, with folders for artifacts and a bare repository for origin."""

import fnmatch
import json
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import yaml

# These prepare a hosted runner, and here would only harm the machine.
SKIPPED = ("Install", "Make room")


def evaluate(expression, context):
    def as_python(match):
        word = match[0]
        if word[0] == "'" or word == "fromJSON":
            return word
        return "False" if word == "cancelled()" else repr(context.get(word, ""))

    text = re.sub(r"'[^']*'|cancelled\(\)|[A-Za-z][\w.-]*", as_python, expression)
    text = re.sub(r"!(?!=)", " not ", text.replace("&&", " and ").replace("||", " or "))
    return eval(text.strip(), {"fromJSON": json.loads})


def expand(value, context):
    if whole := re.fullmatch(r"\$\{\{([^}]*)\}\}", str(value)):
        return evaluate(whole[1], context)
    return re.sub(r"\$\{\{([^}]*)\}\}", lambda match: str(evaluate(match[1], context)), str(value))


@dataclass
class Night:
    folder: Path
    origin: Path
    env: dict
    replaced: dict  # outputs that name GitHub's own services
    context: dict = field(default_factory=dict)
    log: str = ""

    def run(self, workflow):
        """Returns the names of the jobs that failed."""
        workflow, failed = yaml.safe_load(workflow), []
        for name, job in workflow["jobs"].items():
            if not expand(job.get("if", "yes"), self.context):
                continue
            matrix = job.get("strategy", {}).get("matrix")
            for index, entry in enumerate(expand(matrix, self.context)["include"] if matrix else [{}]):
                context = self.context | {f"matrix.{key}": value for key, value in entry.items()}
                if not self._job(workflow, job, self.folder / f"{name}-{index}", context):
                    failed.append(name)
            outputs = {key: expand(value, context) for key, value in job.get("outputs", {}).items()}
            self.context |= {
                f"needs.{name}.outputs.{key}": self.replaced.get(key, value) for key, value in outputs.items()
            }
            self.context[f"needs.{name}.result"] = "failure" if name in failed else "success"
        return failed

    def _job(self, workflow, job, home, context):
        work, temp = home / "work", home / "temp"
        temp.mkdir(parents=True)
        context["runner.temp"] = str(temp)
        own = {key: str(expand(value, context)) for key, value in (workflow["env"] | job.get("env", {})).items()}
        context |= {f"env.{key}": value for key, value in own.items()}
        env = self.env | own | {"RUNNER_TEMP": str(temp), "GITHUB_WORKSPACE": str(work), "GITHUB_REPOSITORY": "A/b"}
        env |= {"GITHUB_OUTPUT": str(home / "output"), "GITHUB_STEP_SUMMARY": str(self.folder / "summary.md")}
        env["TORCHMATRIX_CACHE"] = str(home / "cache")
        fine = True
        for step in job["steps"]:
            condition = step.get("if", "yes")
            if step.get("name") in SKIPPED or not (expand(condition, context) and (fine or "cancelled" in condition)):
                continue
            if "uses" in step:
                inputs = {key: expand(value, context) for key, value in step.get("with", {}).items()}
                self._action(step["uses"].split("/")[1].split("@")[0], inputs, work)
                continue
            (home / "output").write_text("")
            done = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", step["run"]],
                cwd=work / workflow["defaults"]["run"]["working-directory"],
                env=env | {key: expand(value, context) for key, value in step.get("env", {}).items()},
                capture_output=True,
                text=True,
            )
            self.log += f"== {step['name']}: {done.returncode}\n{done.stdout}{done.stderr}"
            outputs = (line.partition("=") for line in (home / "output").read_text().splitlines())
            context |= {f"steps.{step.get('id')}.outputs.{key}": value for key, _, value in outputs}
            context[f"steps.{step.get('id')}.outcome"] = "failure" if done.returncode else "success"
            fine = fine and (not done.returncode or step.get("continue-on-error", False))
        return fine

    def _action(self, name, inputs, work):
        artifacts, path = self.folder / "artifacts", work / inputs.get("path", "")
        if name == "checkout":
            subprocess.run(["git", "clone", "--quiet", "--depth=1", self.origin.as_uri(), work], check=True)
        elif name in ("upload-artifact", "upload-pages-artifact") and path.exists():
            kept = artifacts / inputs.get("name", "pages")
            kept.mkdir(parents=True)
            shutil.copytree(path, kept, dirs_exist_ok=True) if path.is_dir() else shutil.copy(path, kept)
        elif name == "download-artifact":
            for kept in artifacts.glob("*"):
                if fnmatch.fnmatch(kept.name, inputs["pattern"]):
                    shutil.copytree(kept, path, dirs_exist_ok=True)
