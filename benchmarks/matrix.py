"""Times torchmatrix beside a plain noxfile, on fusedops in 3 torch × 2 cuDNN × 2 variants.

It fills a cache of its own in FOLDER, which needs 25 GB. Downloads come first and are not timed.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

from torchmatrix import cache
from torchmatrix.cell.job import INCELL
from torchmatrix.config import load_config
from torchmatrix.environment import Backends
from torchmatrix.plan.planning import plan_cells
from torchmatrix.system.stage import ActiveStage

REPOSITORY = Path(__file__).resolve().parents[1]
CONFIG = """
library = { path = "library", import = "fusedops", archs = ["8.0", "9.0"] }
tests.paths = ["tests"]
variants.tf32.env = { TORCH_ALLOW_TF32_CUBLAS_OVERRIDE = "1" }

[matrix]
torch = ["2.5.1", "2.6.0", "2.7.1"]
cudnn = ["9.7.1.26", "9.8.0.87"]
variant = ["default", "tf32"]
"""
SUITES = {"trivial": "tests/test_trivial.py", "whole": "tests/numerics"}
TRIVIAL = "def test_trivial():\n    assert sum([1, 2]) == 3\n"
KERNEL = "library/csrc/kernels/cuda/activation_forward.cu"
TARGETS = {"cold": 0.33, "edited": 0.25, "unchanged": None}


def seconds(*argv: object, **variables: str) -> float:
    started = time.perf_counter()
    with Path("log").open("a") as log:
        command = list(map(str, argv))
        subprocess.run(command, env=os.environ | variables, stdout=log, stderr=log, check=True)
    return time.perf_counter() - started


def torchmatrix(*arguments: object) -> float:
    return seconds(sys.executable, "-m", "torchmatrix", *arguments)


def make_project(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("library", "tests/numerics"):
        shutil.copytree(REPOSITORY / name, folder / name)
    (folder / "pytest.ini").write_text(
        "[pytest]\naddopts = --import-mode=importlib\npythonpath = tests"
    )
    (folder / "matrix.toml").write_text(CONFIG)
    (folder / SUITES["trivial"]).write_text(TRIVIAL)
    shutil.copy(REPOSITORY / "benchmarks/plain_noxfile.py", folder / "noxfile.py")


def download() -> tuple[dict[str, dict], str]:
    """Return the cells as the peer needs them, with the same nvcc; and one cell's Python."""
    config, cells = load_config(Path("matrix.toml")), {}
    for cell in plan_cells(config).cells:
        with cache.scratch() as scratch:
            stage = ActiveStage.unrecorded(scratch, 3600)
            environment = Backends(config, "local").prepare(cell, stage)
        toolkit = {"CUDA_HOME": environment.variables["CUDA_HOME"]}
        cells[cell.id] = cell.axes | {
            "build": toolkit | {"TORCH_CUDA_ARCH_LIST": "8.0;9.0", "MAX_JOBS": "2"},
            "test": config.variant_env(cell.axes)
            | {"PYTHONPATH": str(INCELL), "PYTEST_PLUGINS": "torchmatrix_drift"}
            | {"OMP_NUM_THREADS": "1"},
        }
    return cells, environment.python


def set_the_stage(work: str) -> None:
    if work == "cold":
        for kind in ("environments", "builds", "objects", "bytecode"):
            shutil.rmtree(cache.root() / kind, ignore_errors=True)
        shutil.rmtree(".nox", ignore_errors=True)
    elif work == "edited":
        with Path(KERNEL).open("a") as kernel:
            kernel.write(f"int edit_{uuid.uuid4().hex};\n")


def race(runs: list[str]) -> None:
    cells, python = download()
    peer = (sys.executable, "-m", "nox", f"--parallel={os.cpu_count()}", "--")
    print("| Work | Suite | torchmatrix | Plain nox | Ratio | Target |\n|---|---|---|---|---|---|")
    for work, _, suite in (run.partition(":") for run in runs):
        set_the_stage(work)
        ours = torchmatrix("run", "--backend=local", "--", SUITES[suite])
        theirs = seconds(*peer, SUITES[suite], CELLS=json.dumps(cells))
        target = TARGETS[work] if suite == "trivial" else None
        row = (
            work,
            suite,
            f"{ours:.1f} s",
            f"{theirs:.1f} s",
            f"{ours / theirs:.2f}",
            target or "",
        )
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    overhead(python, len(cells), "--backend=local")


def overhead(python: str, cells: int, *backend: str) -> None:
    """With one cell at a time, so that overlap hides nothing."""
    bare = min(seconds(python, "-m", "pytest", "-q", SUITES["trivial"]) for _ in range(3))
    run = ("run", *backend, "--jobs=1", "--", SUITES["trivial"])
    ours = min(torchmatrix(*run) for _ in range(2)) / cells
    print(f"{backend[0]}: {ours:.2f} s a cell, {ours - bare:.2f} s over bare pytest", flush=True)


def containers(base: str) -> None:
    import docker

    cells, python = download()
    overhead(python, len(cells), "--backend=docker", f"--base-image={base}")
    client = docker.from_env()
    names = dict.fromkeys(name.removesuffix("-tf32") for name in cells)
    images = [client.images.get(f"torchmatrix:{name}") for name in names]

    def stored(chosen: list) -> int:
        steps = {step["Id"]: step["Size"] for image in chosen for step in image.history()}
        return sum(steps.values())

    every, singles = stored(images), stored(images[::2])
    print(
        f"Images: {every / 1e9:.1f} GB, {every / singles:.2f} × {singles / 1e9:.1f} GB for 3 cells"
    )


def quick_commands() -> None:
    os.chdir(REPOSITORY)
    for argv in (("torchmatrix", "plan"), ("nox", "-l"), ("torchmatrix", "--help")):
        times = []
        for _ in range(7):
            started = time.perf_counter()
            subprocess.run([sys.executable, "-m", *argv], capture_output=True, check=True)
            times.append(time.perf_counter() - started)
        print(f"{' '.join(argv)}: {sorted(times)[3]:.2f} s")


def main() -> None:
    every = [f"{work}:{suite}" for suite in SUITES for work in TARGETS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--runs", nargs="*", choices=every, default=every, help="cold comes first")
    parser.add_argument("--base-image", help="also measure containers, on this image")
    args = parser.parse_args()
    folder = args.folder.resolve()
    os.environ["TORCHMATRIX_CACHE_DIR"] = str(folder / "cache")
    os.environ.setdefault("UV_CACHE_DIR", str(folder / "cache/wheels"))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    make_project(folder / "project")
    os.chdir(folder / "project")
    if args.runs:
        race(args.runs)
    if args.base_image:
        containers(args.base_image)
    quick_commands()


if __name__ == "__main__":
    main()
