"""Prove the numerics suite: plant each bug of bugs.py in a copy of fusedops, and see it caught.

Run it with a Python that has torch, NumPy, pytest, setuptools and ninja, and with CUDA_HOME set.
Exits with 0 only if the untouched library passes and an assertion fails for every bug.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from xml.etree import ElementTree

from bugs import BUGS, Edit

SUITE = Path(__file__).resolve().parent
ROOT = SUITE.parents[1]
CONTROL = "no bug"
# A trial ends at its first failure, so the quick files that catch the most go first.
FIRST = [SUITE / "test_values.py", SUITE / "test_shapes.py"]
TEST_FILES = [str(path) for path in dict.fromkeys([*FIRST, *sorted(SUITE.glob("test_*.py"))])]


class Workbench:
    """A copy of the library that is rebuilt, file by changed file, for one bug after another."""

    def __init__(self, folder: Path, device: str, threads: int) -> None:
        self.source = shutil.copytree(
            ROOT / "library", folder / "library", ignore=shutil.ignore_patterns("build", "*.so")
        )
        self.site, self.junit, self.device = folder / "site", folder / "junit.xml", device
        search_path = [self.site, ROOT / "src" / "torchmatrix" / "incell"]
        self.environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(map(str, search_path)),
            "OMP_NUM_THREADS": str(threads),
        }

    def trial(self, edit: Edit | None) -> tuple[bool, str]:
        """Return whether the suite did what it should, and the evidence."""
        if edit is None:
            return self._judge(expect_failure=False)
        path = self.source / edit.file
        original = path.read_text()
        path.write_text(original.replace(edit.correct, edit.wrong))
        try:
            return self._judge(expect_failure=True)
        finally:
            path.write_text(original)

    def _judge(self, expect_failure: bool) -> tuple[bool, str]:
        # --force, because setuptools can overlook a change that ninja won't.
        build = self._python(
            self.source, "setup.py", "build", "--force", f"--build-lib={self.site}"
        )
        if build.returncode != 0:
            return False, f"the build failed:\n{build.stdout[-3000:]}"

        self.junit.unlink(missing_ok=True)
        tests = self._python(
            ROOT,
            *("-m", "pytest", *TEST_FILES, "--exitfirst", f"--junitxml={self.junit}"),
            *("-p", "torchmatrix_drift", "-p", "no:cacheprovider"),
            *("-m", "gpu" if self.device == "cuda" else "not gpu"),
            *("-k", "not more_than_2_to_the_31"),  # several at once would run out of memory
        )
        if tests.returncode not in (0, 1):
            return False, f"pytest exited with {tests.returncode}:\n{tests.stdout[-3000:]}"

        testcases = list(ElementTree.parse(self.junit).iter("testcase"))
        for testcase in testcases:
            for problem in (*testcase.iter("failure"), *testcase.iter("error")):
                message = problem.get("message", "").partition("\n")[0]
                # A crash or a lack of memory would say nothing about the suite.
                asserted = message.startswith(("AssertionError", "assert"))
                return expect_failure and asserted, f"{testcase.get('name')}: {message[:100]}"
        passed = sum(testcase.find("skipped") is None for testcase in testcases)
        return not expect_failure and passed > 0, f"{passed} tests passed"

    def _python(self, folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )


def stale_edits() -> list[str]:
    """The bugs that no longer fit the source."""
    return [
        f"{name} ({edit.file})"
        for name, edits in BUGS.items()
        for edit in edits.values()
        if (ROOT / "library" / edit.file).read_text().count(edit.correct) != 1
    ]


def has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bugs", nargs="*", help="only these bugs")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--jobs", type=int, default=1, help="bugs to try at once")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.bugs if name not in BUGS]:
        parser.error(f"unknown bug {unknown[0]!r}; choose from {', '.join(BUGS)}")
    if stale := stale_edits():
        parser.error(f"bugs.py no longer matches the source for {', '.join(stale)}")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    if arguments.device == "cuda" and not has_gpu():
        parser.error("--device cuda needs a GPU, and there is none")

    names = arguments.bugs or list(BUGS)
    edits = {CONTROL: None, **{name: BUGS[name][arguments.device] for name in names}}
    threads = max(1, (os.cpu_count() or 1) // arguments.jobs)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.jobs) as pool:
        idle: SimpleQueue[Workbench] = SimpleQueue()
        for job in range(arguments.jobs):
            idle.put(Workbench(Path(scratch, str(job)), arguments.device, threads))

        def attempt(name: str) -> bool:
            workbench = idle.get()
            try:
                as_expected, evidence = workbench.trial(edits[name])
            finally:
                idle.put(workbench)
            words = ("BROKEN", "passes") if name == CONTROL else ("NOT CAUGHT", "caught")
            print(f"{words[as_expected]:10}  {name:28}  {evidence}", flush=True)
            return as_expected

        control, *caught = pool.map(attempt, edits)

    if not control:
        print("The untouched library does not pass, so these failures prove nothing.")
        return 1
    print(f"{sum(caught)} of {len(caught)} bugs caught on {arguments.device}.")
    return 0 if all(caught) else 1


if __name__ == "__main__":
    sys.exit(main())
