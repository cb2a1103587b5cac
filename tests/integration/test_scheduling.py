"""Several cells at once, stopping early, running again what failed, and entering a cell."""

import pytest
from support.projects import PYTHON, read_json, torchmatrix, write_files

pytestmark = pytest.mark.usefixtures("torch_environment")

CELL = f"torch2.6.0-cuda12.4-cudnn9.1.0.70-py{PYTHON}"
CONFIG = """
matrix = { torch = "2.6.0", variant = ["a", "b", "c"] }
variants = { a.env.NAME = "a", b.env.NAME = "b", c.env.NAME = "c" }
tests = { retries = 0, timeout = 120 }
"""
START = """
import os, pathlib, time
NAME, SHARED = os.environ["NAME"], pathlib.Path("..")
def log(word):
    with open(SHARED / "log", "a") as file: print(NAME + word, file=file)
"""


@pytest.fixture
def run(tmp_path):
    def run(tests, *arguments, config=""):
        files = {"matrix.toml": CONFIG + config, "tests/test_a.py": START + tests}
        (log := tmp_path / "log").write_text("")
        done = torchmatrix("run", *arguments, cwd=write_files(tmp_path / "project", files))
        cells = read_json(tmp_path / "project/reports/latest/verdict.json")["cells"]
        return done.returncode, [cell["status"] for cell in cells], log.read_text().split()

    return run


def test_jobs_run_at_once(run):
    meets = """
def test_meets_the_others():
    log("")
    while len((SHARED / "log").read_text().split()) < 3: time.sleep(0.05)
"""
    assert run(meets, "--jobs=3")[:2] == (0, ["tested"] * 3)


def test_the_longest_cell_starts_first(run, tmp_path):
    tests = "def test_a(): log(''); time.sleep(2 * (NAME == 'c'))"
    assert run(tests, "--jobs=1")[2] == ["a", "b", "c"]
    # On a busy machine another cell can take even longer than the one that sleeps.
    seconds = {}
    for name in "abc":
        record = read_json(tmp_path / f"project/reports/latest/{CELL}-{name}/cell.json")
        seconds[name] = sum(stage["seconds"] for stage in record["stages"])
    assert run(tests, "--jobs=1")[2] == sorted(seconds, key=seconds.get, reverse=True)


def test_fail_fast_stops_at_what_blocks_and_not_at_what_is_known(run):
    known = "known = [{ tests = '*', when = 'variant==a', reason = 'old' }]"
    found = run("def test_a(): assert False", "--fail-fast", "--jobs=1", config=known)
    assert found[:2] == (1, ["tested", "tested", "not-run"])


def test_last_failed_reruns_only_what_failed_where_it_failed(run):
    tests = "def test_1(): log('1'); assert NAME != {}\ndef test_2(): log('2'); assert NAME != {}"
    assert run(tests.format("'a'", "'c'"))[0] == 1
    status, cells, ran = run(tests.format(0, 0), "--last-failed")
    assert (status, len(cells), sorted(ran)) == (0, 2, ["a1", "c2"])
    assert run(tests, "--last-failed")[::2] == (0, [])


def test_last_failed_keeps_the_arguments_of_pytest(run):
    tests = "def test_a(pytestconfig): assert not pytestconfig.getoption('showlocals')"
    assert run(tests, "--where=variant==a", "--", "--showlocals")[0] == 1
    assert run(tests, "--last-failed")[0] == 1


def test_resume_goes_on_with_the_same_profile_and_loses_no_run(run, tmp_path):
    tests, profile = "def test_a(): log('')", "profiles.two.matrix.variant = ['a', 'b']"
    assert run(tests, "--profile=two", "--where=variant==a", config=profile)[2] == ["a"]
    assert run(tests, "--resume", "--where=variant!=a", config=profile)[1:] == (
        ["tested"] * 2,
        ["b"],
    )
    assert run(tests + "  # edited", "--resume", "--where=variant==a", config=profile)[2] == ["a"]
    assert len(list(tmp_path.glob("project/reports/2*/*/junit.xml"))) == 3


def test_shell_runs_a_command_in_the_cell_with_the_library_built(tmp_path):
    files = {
        "matrix.toml": CONFIG + "library = {}",
        "setup.py": "import setuptools; setuptools.setup(name='mylib', py_modules=['mylib'])",
        "mylib.py": "",
        "tests/test_a.py": "",
    }
    script = (
        "import mylib, os; print(mylib.__file__, os.environ['NAME']); os.system('nvcc -V'); exit(7)"
    )
    done = torchmatrix(
        "shell", f"{CELL}-b", "--", "python", "-c", script, cwd=write_files(tmp_path, files)
    )
    assert done.returncode == 7
    assert "/site/mylib.py b\n" in done.stdout
    assert "release 12.4" in done.stdout


def test_a_resumed_run_is_never_its_own_baseline(run):
    tests = "def test_a(): assert False"
    assert run(tests, "--where=variant==a")[0] == 1
    assert run(tests, "--resume", "--baseline=reports/latest")[0] == 2
