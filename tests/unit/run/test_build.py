"""When a build is reused, shown with a backend that only packs what it is given."""

import pytest
from support.projects import snapshot, write_files

from torchmatrix.model.config import Library
from torchmatrix.model.errors import UnavailableError
from torchmatrix.run.build import build_library
from torchmatrix.run.diagnosis import compiler_errors
from torchmatrix.run.job import CellError
from torchmatrix.system import cache
from torchmatrix.system.log import StageLog

PROJECT = {
    "pyproject.toml": '[build-system]\nbuild-backend = "packer"\nbackend-path = ["."]',
    "op.h": "first",
    "packer.py": """
        import os, pathlib, zipfile
        def build_wheel(out):
            pathlib.Path("litter").touch()
            exec(os.environ.get("TROUBLE", ""))
            with zipfile.ZipFile(f"{out}/lib-1-py3-none-any.whl", "w") as wheel:
                inputs = pathlib.Path("op.h").read_text() + os.environ["TORCH_CUDA_ARCH_LIST"]
                wheel.writestr("inputs", inputs)
                wheel.writestr("lib-1.dist-info/WHEEL", "Wheel-Version: 1.0")
                wheel.writestr("lib-1.dist-info/RECORD", "")
    """,
}


@pytest.fixture
def source(tmp_path):
    return write_files(tmp_path / "my library", PROJECT | {"unique": str(tmp_path)})


@pytest.fixture
def build(source, environment):
    def build(contents="torch", archs=("8.0",), **env):
        with cache.scratch() as scratch:
            log = StageLog(scratch / "log", scratch, 60, str)
            return build_library(Library(archs=archs, env=env), source, environment, contents, log)

    return build


def test_a_build_leaves_the_source_clean_and_is_reused(build, source):
    before = snapshot(source)
    first, second = build(), build()
    assert snapshot(source) == before
    assert (first.note, second.site) == ("compiled", first.site)
    assert second.note.startswith("reused")


def test_every_input_makes_a_new_build(build, source):
    builds = [build(), build(contents="another torch"), build(FLAG="1"), build(archs=("9.0",))]
    (source / "op.h").write_text("other")
    builds.append(build())
    assert [each.note for each in builds] == ["compiled"] * 5
    assert [(each.site / "inputs").read_text() for each in builds[3:]] == ["first9.0", "other8.0"]


def test_a_failed_build_names_its_error(build):
    with pytest.raises(CellError, match=r"^ValueError: needs cutlass") as caught:
        build(TROUBLE="raise ValueError('needs cutlass')")
    assert caught.value.status == "build-failed"


def test_a_full_disk_is_not_a_failed_build(build):
    with pytest.raises(UnavailableError, match="No space left on device"):
        build(TROUBLE="open('/dev/full', 'wb', buffering=0).write(b'x')")


@pytest.mark.parametrize(
    "error",
    [
        "csrc/op.cpp:3:5: error: 'x' was not declared in this scope",
        "csrc/op.cpp:1:10: fatal error: cudnn.h: No such file or directory",
        'csrc/op.cu(7): error: identifier "x" is undefined',
        "nvcc fatal   : Unsupported gpu architecture 'compute_70'",
        "ptxas error   : Entry function 'k' uses too much shared data",
        "/usr/bin/ld: cannot find -lcutlass: No such file or directory",
    ],
)
def test_the_first_compiler_error_leads(error):
    output = (
        f"[1/2] c++ -Werror op.cpp\nop.h:1:1: warning: old\n{error}\n    3 | x;\nninja: stopped"
    )
    assert compiler_errors(f"{output}\nRuntimeError: Error compiling") == f"{error}\n    3 | x;"
