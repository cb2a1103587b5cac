"""Plays GitHub Actions for this repository's workflows.

The `run` steps are executed as they are written. Actions are replaced by copies between folders.
"""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml

WORKFLOWS = Path(__file__).parents[2] / ".github" / "workflows"


def load_workflow(name):
    return yaml.safe_load((WORKFLOWS / name).read_text())


@dataclass
class Job:
    workspace: Path
    status: int = 0
    log: str = ""

    @property
    def summary(self):
        return (self.workspace.parent / "summary.md").read_text()


@dataclass
class Runner:
    repository: Path
    storage: Path
    variables: dict

    def artifact(self, name):
        return self.storage / "artifacts" / name

    def run(self, workflow, context, **variables):
        """Run a workflow's only job. `context` has the value of each expression that it uses."""
        (definition,) = load_workflow(workflow)["jobs"].values()
        home = Path(tempfile.mkdtemp(dir=self.storage))
        job = Job(home / "workspace")
        variables = self.variables | variables
        context = context | {"runner.temp": home, "github.token": variables.pop("GITHUB_TOKEN")}
        variables |= {
            "GITHUB_ACTIONS": "true",
            "GITHUB_STEP_SUMMARY": str(home / "summary.md"),
            "RUNNER_TEMP": str(home),
        }

        def expanded(values):
            return {
                name: re.sub(r"\$\{\{ (.*?) }}", lambda found: str(context[found[1]]), str(value))
                for name, value in values.items()
            }

        for step in definition["steps"]:
            if job.status and "!cancelled()" not in step.get("if", ""):
                continue
            if "uses" in step:
                self._act(step["uses"].partition("@")[0], expanded(step["with"]), job.workspace)
            elif step["name"] != "Install torchmatrix":
                self._execute(step["run"], variables | expanded(step.get("env", {})), job)
        return job

    def _execute(self, script, variables, job):
        done = subprocess.run(
            ["bash", "-e", "-c", script],
            cwd=job.workspace,
            env=variables,
            capture_output=True,
            text=True,
            check=False,
        )
        job.log += done.stdout + done.stderr
        job.status = job.status or done.returncode

    def _act(self, action, inputs, workspace):
        cache = self.storage / "cache"
        match action.removeprefix("actions/"):
            case "checkout":
                subprocess.run(["git", "clone", "-q", self.repository, workspace], check=True)
                commit = inputs.get("ref", "origin/main")
                subprocess.run(["git", "-C", workspace, "checkout", "-q", commit], check=True)
            case "cache/restore":
                if saved := sorted(cache.glob(f"{inputs['restore-keys']}*")):
                    shutil.copytree(saved[-1], workspace / inputs["path"])
            case "cache/save":
                shutil.copytree(workspace / inputs["path"], cache / inputs["key"])
            case "upload-artifact":
                paths, target = inputs["path"].split(), self.artifact(inputs["name"])
                shutil.rmtree(target, ignore_errors=True)
                for path in paths:
                    shutil.copytree(
                        workspace / path, target / Path(path).name if paths[1:] else target
                    )
            case "download-artifact":
                shutil.copytree(self.artifact(inputs["name"]), inputs["path"])
            case other:
                assert other == "setup-python", f"{action} has no stand-in"
