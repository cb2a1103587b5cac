"""The host backend, and what happens around the cells: interrupts, resuming and baselines."""

import signal

import pytest
from support.projects import (
    PYTHON,
    commit_all,
    git,
    is_alive,
    read_json,
    snapshot,
    start_torchmatrix,
    torchmatrix,
    wait_until,
    write_files,
)

CELL = f"torch2.6.0-cuda12.4-cudnn9.1.0.70-py{PYTHON}"
TWO_VARIANTS = "matrix.variant = ['default', 'other']\nvariants.other.env = { OTHER = 1 }\n"
HANGS_ONCE = """
    import os, pathlib, subprocess, time
    def test_first():
        with open("../ran", "a") as ran: ran.write(os.environ.get("OTHER", "0"))
    def test_hangs():
        if "OTHER" in os.environ and not os.path.exists("../pids"):
            child = subprocess.Popen(["sleep", "600"])
            pathlib.Path("../new").write_text(f"{os.getpid()} {child.pid}")
            os.rename("../new", "../pids")
            time.sleep(600)
"""


@pytest.fixture
def project(tmp_path, torch_python):
    def make(tests, config="", **more):
        host = f"host.python = '{torch_python}'\n"
        files = {"matrix.toml": host + config, "tests/test_a.py": tests}
        return write_files(tmp_path / "project", files | more)

    return make


def run(folder, *arguments, env=None):
    done = torchmatrix("run", "--backend=host", "--out=../run", *arguments, cwd=folder, env=env)
    return done, read_json(folder.parent / "run/verdict.json")


def start_and_hang(folder):
    process = start_torchmatrix("run", "--backend=host", "--out=../run", "--jobs=1", cwd=folder)
    wait_until((folder.parent / "pids").exists)
    return process, [int(pid) for pid in (folder.parent / "pids").read_text().split()]


def test_a_setup_line_provides_the_interpreter_and_nothing_in_it_changes(tmp_path, torch_python):
    environment = torch_python.parents[1]
    config = f"""
        matrix.torch = "2.4.0"
        host.setup = ". '{environment}/bin/activate' && export SITE_TOKEN=hunter2hunter2"
    """
    test = "import os\ndef test_leaks(): assert not os.environ['SITE_TOKEN']"
    folder = write_files(tmp_path / "project", {"matrix.toml": config, "tests/test_a.py": test})
    before = set(environment.rglob("*"))
    done, verdict = run(folder, env={"UV_DEFAULT_INDEX": "file:///nothing/may/be/downloaded"})
    assert [(cell["id"], cell["backend"]) for cell in verdict["cells"]] == [(CELL, "host")]
    assert verdict["cells"][0]["counts"]["failed"] == 1
    assert set(environment.rglob("*")) == before
    assert not [path for path, text in snapshot(tmp_path / "run").items() if b"hunter2" in text]
    assert "hunter2" not in done.stdout + done.stderr


def test_a_required_gpu_that_is_absent_is_exit_3(project):
    test = "import pytest\ndef test_cpu(): pass\ndef test_gpu(): pytest.skip('no GPU')"
    folder, hidden = project(test, "require_gpu = true"), {"CUDA_VISIBLE_DEVICES": ""}
    done, verdict = run(folder, env=hidden)
    assert (done.returncode, verdict["result"]) == (3, "incomplete")
    assert verdict["cells"][0]["skipped_without_gpu"] == 1
    assert "Resuming: 0 of 1 cells" in run(folder, "--resume", env=hidden)[0].stderr


def test_last_failed_keeps_the_interpreter(tmp_path, torch_python):
    files = {"matrix.toml": "", "tests/test_a.py": "def test_a(): assert False"}
    folder = write_files(tmp_path / "project", files)
    assert run(folder, f"--python={torch_python}")[0].returncode == 1
    done, verdict = run(folder, "--last-failed")
    assert (done.returncode, verdict["cells"][0]["counts"]["failed"]) == (1, 1)


def test_a_stale_junit_file_is_never_read(project, tmp_path):
    stale = '<testsuite><testcase classname="tests.test_a" name="test_a"/></testsuite>'
    write_files(tmp_path / "run" / CELL, {"junit.xml": stale})
    done, verdict = run(project("def helper(): pass"))
    (cell,) = verdict["cells"]
    assert (done.returncode, cell["status"], cell["counts"]["passed"]) == (3, "no-results", 0)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM], ids=lambda s: s.name)
def test_an_interrupt_ends_every_child_and_still_reports(project, tmp_path, ending):
    config = "matrix.variant = ['other', 'third']\nvariants = { other.env.OTHER = 1, third = {} }"
    process, pids = start_and_hang(project(HANGS_ONCE, config))
    with process:
        process.send_signal(ending)
        process.communicate()
    assert process.returncode == 3
    wait_until(lambda: not any(map(is_alive, pids)), 5)
    interrupted, waiting = read_json(tmp_path / "run/verdict.json")["cells"]
    assert (interrupted["status"], interrupted["counts"]["passed"]) == ("interrupted", 1)
    assert waiting["status"] == "not-run"


def test_resume_keeps_the_finished_cells_of_the_same_source(project, tmp_path):
    folder = project(HANGS_ONCE, TWO_VARIANTS)
    process, pids = start_and_hang(folder)
    with process:
        rival = torchmatrix("run", "--backend=host", "--out=../run", cwd=folder)
        process.kill()
    assert (rival.returncode, "Another run is writing" in rival.stderr) == (2, True)
    wait_until(lambda: not any(map(is_alive, pids)), 10)

    assert run(folder, "--resume")[0].returncode == 0
    assert (tmp_path / "ran").read_text() == "011"
    project(HANGS_ONCE + "    # edited", TWO_VARIANTS)
    assert run(folder, "--resume")[0].returncode == 0
    assert sorted((tmp_path / "ran").read_text()) == list("00111")


def test_two_runs_at_once_keep_apart(project):
    folder = project("import os\ndef test_a(): assert os.environ['WHO'] == 'first'")
    runs = [
        start_torchmatrix("run", "--backend=host", cwd=folder, env={"WHO": who})
        for who in ("first", "second")
    ]
    for process in runs:
        process.communicate()
    assert [process.returncode for process in runs] == [0, 1]
    results = [read_json(path)["result"] for path in folder.glob("reports/2*/verdict.json")]
    assert sorted(results) == ["fail", "pass"]


def test_baseline_ref_reruns_only_the_failures_at_the_merge_base(project, tmp_path):
    tests = """
        import mylib
        def test_old(): assert False, "long broken"
        def test_value(): assert mylib.VALUE == 1
        def test_fine(): pass
    """
    library = {
        "lib/setup.py": "import setuptools; setuptools.setup(name='mylib', py_modules=['mylib'])",
        "lib/mylib.py": "VALUE = 1",
    }
    config = "library = { path = 'lib', import = 'mylib' }\ntests.retries = 0"
    folder = project(tests, config, **library)
    base = commit_all(folder)
    git(folder, "switch", "--create", "change")
    write_files(folder, {"tests/test_b.py": "def test_added(): raise KeyError"})
    commit_all(folder)
    write_files(folder, {"lib/mylib.py": "VALUE = 2"})
    before = snapshot(folder)

    done, verdict = run(folder, "--baseline-ref", "main")
    assert snapshot(folder) == before
    assert (done.returncode, verdict["merge_base"]) == (1, base)
    states = {test: f["baseline"] for f in verdict["findings"] for test in f["tests"]}
    assert states == {
        "tests.test_a::test_old": "existing",
        "tests.test_a::test_value": "new",
        "tests.test_b::test_added": "new",
    }
    assert "test_fine" not in (tmp_path / "run/baseline" / CELL / "junit.xml").read_text()


def test_baseline_ref_knows_a_build_that_was_already_broken(project):
    folder = project(
        "def test_a(): pass", "library = {}", **{"setup.py": "raise ValueError('old')"}
    )
    commit_all(folder)
    done, verdict = run(folder, "--baseline-ref", "main")
    assert [finding["baseline"] for finding in verdict["findings"]] == ["existing"]
    assert done.returncode == 3
