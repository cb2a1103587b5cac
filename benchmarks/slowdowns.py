"""Measures how often the `slower` finding cries wolf, and how often it finds a planted slowdown.

    python benchmarks/slowdowns.py collect POOL --python PYTHON_WITH_TORCH [--device cuda]
    python benchmarks/slowdowns.py judge POOL

`collect` times a few operations with `record_speed` in many fresh processes, one after another.
`judge` deals those processes out to two sides, as a run and its rounds of confirmation would meet
them, and asks the verdict's own rule. A slowdown is planted by scaling one side's samples.
"""

import argparse
import os
import random
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean, quantiles

from msgspec.structs import replace

from torchmatrix.cell.job import INCELL
from torchmatrix.junit import load_results
from torchmatrix.verdict.speed.weighing import MOST_ROUNDS, TIME, Side, weigh

SUITE = """
import pytest, torch
import torch.nn.functional as F

torch.manual_seed(0)
x, image, kernel = (torch.randn(shape, device="{device}") for shape in {shapes})
row = x[0]
OPERATIONS = {{
    "tiny": lambda: row + row,
    "gelu": lambda: F.gelu(x),
    "layer_norm": lambda: F.layer_norm(x, row.shape),
    "softmax": lambda: x.softmax(1),
    "matmul": lambda: x @ x.T,
    "convolution": lambda: F.conv2d(image, kernel),
}}

@pytest.mark.parametrize("name", OPERATIONS)
def test_speed(record_speed, name):
    record_speed(name, OPERATIONS[name])
"""
SHAPES = {
    "cpu": [(256, 512), (4, 16, 32, 32), (16, 16, 3, 3)],
    "cuda": [(2048, 4096), (16, 64, 56, 56), (64, 64, 3, 3)],
}
SLOWDOWNS = (0, 5, 10, 30, 100)


def collect(pool, python, device, processes):
    pool.mkdir(parents=True, exist_ok=True)
    variables = {**os.environ, "PYTHONPATH": str(INCELL), "OMP_NUM_THREADS": "1"}
    variables |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": ""}
    with tempfile.TemporaryDirectory() as folder:
        variables["PYTHONPYCACHEPREFIX"] = f"{folder}/bytecode"
        Path(folder, "test_speed.py").write_text(SUITE.format(device=device, shapes=SHAPES[device]))
        for number in range(processes):
            report = pool.resolve() / f"{number:04}.xml"
            argv = [python, "-m", "pytest", "-p", "torchmatrix_drift", f"--junitxml={report}"]
            subprocess.run(argv, cwd=folder, env=variables, check=True, stdout=subprocess.DEVNULL)


def read_pool(pool):
    """Return each operation's timings, in the order in which the processes ran."""
    timings = defaultdict(list)
    for report in sorted(pool.glob("*.xml")):
        for result in load_results(report).cells[0].tests.values():
            for timing in result.timings:
                timings[timing.name].append(timing)
    return timings


def compare(timings, factor, rng):
    """Return the judgement of two stored results, and that after the rounds of confirmation."""

    def slowed(timing):
        return replace(timing, seconds=tuple(factor * sample for sample in timing.seconds))

    # The rounds follow one another. The first timings may be from any other time.
    start = rng.randrange(len(timings) - 2 * MOST_ROUNDS + 1)
    rounds = timings[start : start + 2 * MOST_ROUNDS]
    new, old = rng.sample(timings[:start] + timings[start + len(rounds) :], 2)
    side, reference = Side([slowed(new)], []), Side([old], [])
    stored = weighed = weigh(TIME, side, reference)
    while weighed.wants_another_round:
        new, old = rng.sample([rounds.pop(0), rounds.pop(0)], 2)
        side.again.append(slowed(new))
        reference.again.append(old)
        weighed = weigh(TIME, side, reference)
    return stored, weighed


def judge(pool, comparisons):
    timings, rng = read_pool(pool), random.Random(0)
    for name, each in timings.items():
        low, *_, high = quantiles([timing.typical for timing in each], n=10)
        print(f"{name}: {len(each)} processes, 90th over 10th percentile {high / low:.2f}")
    print("\n| Slowdown | Confirmed | Shown unconfirmed | Rounds | Shown from stored results |")
    print("|---|---|---|---|---|")
    for percent in SLOWDOWNS:
        results = []
        for each in timings.values():
            count = comparisons // len(timings)
            results += [compare(each, 1 + percent / 100, rng) for _ in range(count)]
        confirmed = mean(final.ratio.confirmed for _, final in results)
        shown = mean(final.state == "worse" and not final.ratio.confirmed for _, final in results)
        rounds = mean(final.rounds for _, final in results)
        stored = mean(first.state == "worse" for first, _ in results)
        print(f"| {percent}% | {confirmed:.2%} | {shown:.2%} | {rounds:.1f} | {stored:.2%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("step", choices=["collect", "judge"])
    parser.add_argument("pool", type=Path, help="a folder for the JUnit file of each process")
    parser.add_argument("--python", help="an interpreter with torch and pytest")
    parser.add_argument("--device", choices=SHAPES, default="cpu")
    parser.add_argument("--processes", type=int, default=80)
    parser.add_argument("--comparisons", type=int, default=6_000, help="for each slowdown")
    args = parser.parse_args()
    if args.step == "judge":
        judge(args.pool, args.comparisons)
    elif args.python:
        collect(args.pool, args.python, args.device, args.processes)
    else:
        parser.error("collect needs --python")


if __name__ == "__main__":
    main()
