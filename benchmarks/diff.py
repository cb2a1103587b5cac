"""Times `torchmatrix diff` against junitparser merely loading the same files.

    python benchmarks/diff.py [--cells 50] [--tests 20000] [--repeats 3]

Each contestant is a process of its own, start-up included. They take turns, and the least CPU
time of each is reported, which other work on the machine disturbs less than wall time.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

PEER = """
import pathlib, sys, junitparser
for path in sorted(pathlib.Path(sys.argv[1]).glob("*/junit.xml")):
    sum(1 for suite in junitparser.JUnitXml.fromfile(str(path)) for case in suite)
"""
FAILURE = (
    '<failure message="AssertionError: Tensor-likes are not close!&#10;&#10;Greatest absolute '
    'difference: {error:.6f} at index (3, 7) (up to 1e-05 allowed)">{trace}</failure>'
)
SKIP = '<skipped type="pytest.skip" message="needs FP8">tests/test_ops.py:9: needs FP8</skipped>'
RECORD = (
    '<properties><property name="torchmatrix.error.output" '
    'value="error={error:.6g} bound=1e-05 worst=({row}, 7)" /></properties>'
)


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def cases(tests: int, torch: int, *, recorded: bool, rng: random.Random) -> Iterator[str]:
    """Yield what pytest writes: 2% are skipped, and 0.5% fail from torch 2.8 on."""
    for index in range(tests):
        body = ""
        if index % 50 == 1:
            body = SKIP
        elif index % 200 == 0 and torch >= 8:
            body = FAILURE.format(error=rng.random(), trace="    assert_close(ours, exact)\n" * 30)
        elif recorded:
            body = RECORD.format(error=rng.uniform(1e-6, 2e-6), row=rng.randrange(2048))
        name = f"test_op{index % 97}[dtype{index % 3}-{index}-True]"
        opening = (
            f'<testcase classname="tests.numerics.test_ops{index % 20}" name="{name}" '
            f'time="{rng.expovariate(20):.3f}"'
        )
        yield f"{opening}>{body}</testcase>" if body else f"{opening} />"


def write_matrix(folder: Path, cells: int, tests: int, *, recorded: bool) -> None:
    rng = random.Random(0)
    for cudnn, torch in islice(product(range(1, 100), range(3, 13)), cells):
        cell = folder / f"torch2.{torch}.0-cudnn9.{cudnn}.0"
        cell.mkdir()
        body = "".join(cases(tests, torch, recorded=recorded, rng=rng))
        (cell / "junit.xml").write_text(
            '<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests">'
            f'<testsuite name="pytest" tests="{tests}">{body}</testsuite></testsuites>'
        )


def measure(*arguments: str) -> tuple[Cost, bytes]:
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([sys.executable, *arguments], stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024), output.read()


def compare(cells: int, tests: int, repeats: int, *, recorded: bool) -> tuple[Cost, Cost]:
    ours, peers = [], []
    with tempfile.TemporaryDirectory() as folder:
        write_matrix(Path(folder), cells, tests, recorded=recorded)
        for _ in range(repeats):
            cost, verdict = measure("-m", "torchmatrix", "diff", folder, "--format", "json")
            found = [finding["conditions"] for finding in json.loads(verdict)["findings"]]
            if found != [["torch>=2.8.0"]]:
                raise SystemExit(f"The planted condition was not the one finding: {found}")
            ours.append(cost)
            peers.append(measure("-c", PEER, folder)[0])
    return min(ours), min(peers)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time `torchmatrix diff` against junitparser.")
    parser.add_argument("--cells", type=int, default=50, help="at least 6")
    parser.add_argument("--tests", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    print("| Input | `diff` | junitparser | Ratio | Peak memory of `diff` |\n|---|---|---|---|---|")
    for recorded, tests in product((False, True), (options.tests // 10, options.tests)):
        ours, peer = compare(options.cells, tests, options.repeats, recorded=recorded)
        print(
            f"| {options.cells} × {tests:,}{', errors recorded' if recorded else ''} "
            f"| {ours.seconds:.2f} s | {peer.seconds:.2f} s | {ours.seconds / peer.seconds:.2f} "
            f"| {ours.mebibytes:.0f} MiB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
