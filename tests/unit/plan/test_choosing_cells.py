"""Pairwise selection, and shards."""

import json
from itertools import combinations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.projects import read_json, torchmatrix, write_files

from torchmatrix.cli.plan import _job_matrix
from torchmatrix.model.axes import cell_id, environment_id
from torchmatrix.model.plan import Cell, Plan
from torchmatrix.plan import split
from torchmatrix.plan.pairwise import pairwise

VALUES = {
    "torch": ("2.4.0", "2.7.1", "2.10.0"),
    "cuda": ("12.4", "12.6", "12.8"),
    "cudnn": ("9.7.1.26", "9.8.0.87", "9.10.2.21"),
    "variant": ("default", "tf32", "x"),
}
FULL = [
    Cell(cell_id(axes), axes)
    for axes in (dict(zip(VALUES, values, strict=True)) for values in product(*VALUES.values()))
]
ragged = st.sets(st.sampled_from(range(len(FULL))), min_size=1).map(
    lambda kept: [FULL[number] for number in sorted(kept)]
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
CONFIG = """
    select = "pairwise"
    matrix.torch = ["2.7.0", "2.7.1"]
    matrix.cudnn = ["bundled", "9.7", "9.8"]
    matrix.variant = ["default", "b"]
    include = [{ torch = "2.10.0", cuda = "12.6" }]
    variants.b = {}
"""


def pairs(cells):
    return {pair for cell in cells for pair in combinations(cell.axes.items(), 2)}


@seeded
@given(ragged)
def test_pairwise_keeps_every_valid_pair_and_both_corners(cells):
    chosen = pairwise(cells, ())
    assert pairs(chosen) == pairs(cells)
    assert (chosen[0], chosen[-1]) == (cells[0], cells[-1])


def test_pairwise_needs_few_cells():
    assert len(pairwise(FULL, ())) <= 12  # of 81; no selection can do with fewer than 9


@seeded
@given(ragged, st.integers(1, 40))
def test_shards_hold_each_cell_once_and_never_split_an_environment(cells, count):
    shards = split(Plan(cells=tuple(cells)), count)
    assert sorted(cell.id for shard in shards for cell in shard.cells) == sorted(
        c.id for c in cells
    )
    environments = [{environment_id(cell.axes) for cell in shard.cells} for shard in shards]
    assert sum(map(len, environments)) == len(set().union(*environments))


def test_a_job_matrix_stays_within_githubs_limit():
    cells = [Cell(f"torch2.{minor}", {"torch": f"2.{minor}"}) for minor in range(600)]
    jobs = json.loads(_job_matrix(Plan(cells=tuple(cells)), 256))["include"]
    assert [job["shard"] for job in jobs] == [f"{number}/256" for number in range(1, 257)]


def test_a_pairwise_plan_is_the_same_each_time_and_keeps_included_cells(tmp_path, index):
    write_files(tmp_path, {"matrix.toml": CONFIG})
    first, second = (
        torchmatrix("plan", "--format=json", cwd=tmp_path, env={"PYTHONHASHSEED": seed}).stdout
        for seed in "12"
    )
    plan = json.loads(first)
    assert first == second
    assert (len(plan["cells"]) + plan["spared"], plan["cells"][-1]["axes"]["torch"]) == (
        13,
        "2.10.0",
    )
    assert plan["spared"] >= 5


def test_the_job_matrix_comes_with_the_plan_that_its_jobs_read(tmp_path, index):
    write_files(tmp_path, {"matrix.toml": CONFIG + "    profiles.pr = {}"})
    done = torchmatrix(
        "plan",
        "--profile=pr",
        "--format=github",
        "--out=a/plan.json",
        cwd=tmp_path,
        env={"CACHE_KEY": "default"},
    )
    assert [job["shard"] for job in json.loads(done.stdout)["include"]] == ["1/2", "2/2"]
    assert (done.stdout.count("\n"), read_json(tmp_path / "a/plan.json")["profile"]) == (1, "pr")
    assert "***" not in (tmp_path / "a/plan.json").read_text()


@pytest.mark.parametrize(
    ("text", "arguments", "complaint"),
    [
        ("{", [], "is unreadable"),
        ('{"include": []}', [], "plans no cell"),
        ('{"format": 2}', [], "Upgrade torchmatrix"),
        ('{"cells": [{"id": "../up", "axes": {}}]}', [], "not a cell id"),
        ('{"cells": [{"id": "a", "axes": {}}]}', [], "names no torch"),
        ('{"cells": [{"id": "a", "axes": {}, "setup": "TOKEN=***"}]}', [], "credentials"),
        ('{"cells": [{"id": "a", "axes": {"variant": "c"}, "setup": "x"}]}', [], "variants.c"),
        ("", ["--shard", "0/2"], "count from 1"),
        ("", ["--shard", "3/2"], "not a shard"),
    ],
)
def test_a_bad_plan_or_shard_is_refused(tmp_path, text, arguments, complaint):
    write_files(tmp_path, {"matrix.toml": "", "plan.json": text, "tests/test_a.py": ""})
    done = torchmatrix("run", "--plan=plan.json", *arguments, cwd=tmp_path)
    assert (done.returncode, complaint in done.stderr) == (2, True)
