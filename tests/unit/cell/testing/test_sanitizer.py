"""Sanitizer variants. The real tool needs a GPU, so a stand-in writes the log as that does."""

import json
import shutil

import execnet
import pytest
import xdist

from torchmatrix.config import load_config
from torchmatrix.execute.jobs import make_job
from torchmatrix.model.plan import Cell

SANITIZER = """#!/bin/sh
    while [ "${1#--}" != "$1" ]; do
        case $1 in --log-file=*) log=${1#*=};; --tool=*) export TOOL=${1#*=};; esac
        shift
    done
    echo "========= COMPUTE-SANITIZER" > "$log"
    [ "$BEHAVIOUR" = absent ] && printf "$AT_EXIT" >> "$log" && exit 0
    "$@"
    status=$?
    [ "$BEHAVIOUR" = idle ] && exit 0
    printf "$AT_EXIT" >> "$log"
    echo "========= ERROR SUMMARY: $(grep -c Invalid "$log") errors" >> "$log"
    exit $status
"""
OVERRUN = (
    "========= Invalid __global__ write of size 4 bytes\n"
    "=========     at scale(float *, int)+0x70 in kernel.cu:12\n"
    "=========     by thread (0,0,0) in block (4,0,0)\n=========\n"
)
WARNING = "========= Warning: Race reported between Write\n=========     and Read access\n"
NEVER_STARTED = (
    "========= Error: process didn't terminate successfully\n"
    "=========     The application may have hit an error\n"
)
SUITE = f"""
    import os, pytest
    def report(text):
        with open(os.environ["TORCHMATRIX_SANITIZER_LOG"], "a") as log:
            log.write(text)
    def test_clean(record_speed):
        assert os.environ["TOOL"] == "memcheck" and os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"]
        record_speed("once", iter([1]).__next__)
    def test_overrun(): report({OVERRUN!r})
    def test_warned(): report({WARNING!r} * 600)
    @pytest.mark.xfail
    def test_overrun_and_xfail(): report({OVERRUN!r}); assert False
    def test_after(): pass
"""
CONFIG = """
matrix = { torch = "2.6.0", variant = "checked" }
[variants.checked]
sanitizer = "memcheck"
"""


@pytest.fixture
def checked(host, tmp_path):
    (program := tmp_path / "bin/compute-sanitizer").write_text(SANITIZER)
    program.chmod(0o755)
    host.has(driver="570.86", capability=[9, 0], archs=["sm_90"])

    def run(*arguments, suite=SUITE, **variables):
        settings = "".join(f"env.{name} = {json.dumps(text)}\n" for name, text in variables.items())
        host.write({"matrix.toml": CONFIG + settings, "tests/test_a.py": suite})
        return host.run(*arguments)

    return run


def test_an_error_fails_the_test_that_caused_it_and_no_other(checked):
    done = checked()
    (found,) = done.verdict["findings"]
    assert (done.status, done.verdict["cells"][0]["counts"]["passed"]) == (1, 3)
    assert [test.partition("::")[2] for test in found["tests"]] == [
        "test_overrun",
        "test_overrun_and_xfail",
    ]
    assert "at scale(float *, int)+0x70 in kernel.cu:12" in found["message"]
    assert done.ran.count("_overrun") == 1


def test_the_error_is_the_cause_though_the_test_fails_too(checked):
    suite = f"{SUITE}\n    def test_wrong(): report({OVERRUN!r}); assert 1 == 2"
    (found,) = checked("--", "-k", "wrong", suite=suite).verdict["findings"]
    assert found["message"].startswith("compute-sanitizer: Invalid __global__ write")


@pytest.mark.parametrize(
    "arguments", [(), ("--", "-p", "xdist.plugin", "-n", "2")], ids=["plain", "xdist"]
)
def test_an_error_that_ends_the_process_is_still_blamed_on_its_test(checked, host, arguments):
    for package in (xdist, execnet):
        (host.site / package.__name__).symlink_to(package.__path__[0])
    suite = f"""{SUITE}
    def test_wild(): report({OVERRUN.replace("scale", "wild")!r}); os.abort()
    def test_other_crash(): os.abort()
    def test_last(): pass
    """
    done = checked(*arguments, suite=suite)
    messages = {
        test.partition("::")[2]: found["message"]
        for found in done.verdict["findings"]
        for test in found["tests"]
    }
    assert len(messages) == done.verdict["cells"][0]["counts"]["passed"] == 4
    assert "at wild(float *, int)+0x70 in kernel.cu:12" in messages["test_wild"]
    assert "Aborted" in messages["test_other_crash"]


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("(0,0,0) in block (4,", "(96,0,0) in block (71,", 0),
        ("+0x70 in kernel.cu:12", "+0x1c0 in kernel.cu:31", 0),
        ("scale", "shift", 1),
        ("write", "read", 1),
    ],
)
def test_a_baseline_excuses_only_the_same_error_in_the_same_kernel(
    checked, tmp_path, old, new, status
):
    checked()
    shutil.copytree(tmp_path / "run", tmp_path / "baseline")
    done = checked(f"--baseline={tmp_path}/baseline", suite=SUITE.replace(old, new))
    assert done.status == status


def test_a_clean_suite_passes_and_an_error_after_the_last_test_does_not(checked):
    assert checked("--", "-k", "warned").status == 0
    done = checked("--", "-k", "warned", AT_EXIT=OVERRUN)
    (found,) = done.verdict["findings"]
    assert (done.status, found["tests"]) == (1, ["compute-sanitizer"])
    assert "kernel.cu:12" in found["message"]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"BEHAVIOUR": "absent", "AT_EXIT": NEVER_STARTED}, "pytest exited"),
        ({"BEHAVIOUR": "idle"}, "saw no use of CUDA"),
        ({"AT_EXIT": "terminated before first instrumented API call\n"}, "saw no use of CUDA"),
        ({"AT_EXIT": "========= Internal Sanitizer Error: out of memory\n"}, "could not check"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "needs a GPU"),
    ],
)
def test_what_was_not_checked_is_incomplete(checked, variables, cause):
    done = checked("--", "-k", "after", **variables)
    assert (done.status, cause in done.verdict["cells"][0]["cause"]) == (3, True)


def test_a_missing_sanitizer_is_incomplete(checked, tmp_path):
    (tmp_path / "bin/compute-sanitizer").unlink()
    done = checked()
    assert (done.status, done.ran) == (3, [])
    assert "has no compute-sanitizer" in done.verdict["cells"][0]["cause"]


def test_only_its_own_build_gets_source_lines(tmp_path):
    (path := tmp_path / "matrix.toml").write_text(
        f"library.env.NVCC_APPEND_FLAGS = '-O2'\n{CONFIG}"
    )
    jobs = [
        make_job(load_config(path), Cell("cell", {"variant": variant}), "host", tmp_path)
        for variant in ("default", "checked")
    ]
    assert [job.library.env["NVCC_APPEND_FLAGS"] for job in jobs] == ["-O2", "-O2 -lineinfo"]
