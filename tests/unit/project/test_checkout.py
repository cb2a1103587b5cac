import os

import pytest
from support.projects import commit_all, git, write_files

from torchmatrix.project.checkout import find_checkout


def listed(library, project=None, **options):
    checkout = find_checkout(library, project or library, **options)
    return {file.relative_to(checkout.top).as_posix() for file in checkout.files}


def repository(folder, tracked, others=(), ignore=""):
    commit_all(write_files(folder, dict.fromkeys(tracked, "") | {".gitignore": ignore}))
    return write_files(folder, dict.fromkeys(others, ""))


def test_no_tracked_file_is_dropped_whatever_its_name(tmp_path):
    names = {"build/gen.py", "dist/a.txt", "golden.log", "blob.o", "tests/shapes.py", " a\tb ü.h"}
    assert listed(repository(tmp_path, names)) == names | {".gitignore"}


def test_a_new_file_is_taken_and_a_deleted_one_or_litter_is_not(tmp_path):
    litter = [
        "env/pyvenv.cfg",
        "env/lib/a.py",
        "build/lib/old.py",
        "pkg/_C.abi3.so",
        "a.egg-info/x",
    ]
    repository(tmp_path, ["setup.py", "gone.cu"], ["csrc/new.cu", *litter])
    (tmp_path / "gone.cu").unlink()
    assert listed(tmp_path) == {".gitignore", "setup.py", "csrc/new.cu"}


@pytest.mark.parametrize(
    ("pattern", "name", "is_taken"),
    [
        ("data/", "data/train/0.bin", False),
        ("*.bin", "data/0.bin", False),
        (".idea/", ".idea/a.py", False),
        ("*.so", "pkg/libkernels.so", False),
        ("*.a", "csrc/libcore.a", False),
        ("tuning/", "tuning/cp311/CMakeCache.txt", False),
        ("_version.py", "pkg/_version.py", True),
        ("generated/", "csrc/generated/tiles.h", True),
        ("tables/", "pkg/tables/blocks.json", True),
        ("tuning/", "tuning/blocks.json", True),
        ("sizes.txt", "sizes.txt", True),
    ],
)
def test_of_what_git_ignores_inputs_are_taken_and_data_is_not(tmp_path, pattern, name, is_taken):
    repository(tmp_path, ["pkg/__init__.py", "csrc/op.cu"], [name], ignore=pattern)
    write_files(tmp_path, {"setup.py": "open('tuning/blocks.json')"})
    assert (name in listed(tmp_path)) == is_taken


def test_large_ignored_data_is_taken_only_if_it_is_watched(tmp_path):
    repository(tmp_path, ["pkg/__init__.py"], ["pkg/weights/w.pt"], ignore="weights/")
    os.truncate(tmp_path / "pkg/weights/w.pt", 100 << 20)
    assert "pkg/weights/w.pt" not in listed(tmp_path)
    assert "pkg/weights/w.pt" in listed(tmp_path, watched=[tmp_path / "pkg/weights"])


def test_only_folders_that_were_empty_are_taken_as_empty(tmp_path):
    repository(tmp_path, ["csrc/op.cu"], ["data/train/0.bin"], ignore="data/")
    for name in ("csrc/gen/sm90", "obj", "data/val", "pkg.egg-info", "build"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "link").symlink_to("obj")
    empty = find_checkout(tmp_path, tmp_path).empty_folders
    assert empty == [tmp_path / "csrc/gen/sm90", tmp_path / "obj"]


def test_a_monorepo_brings_its_siblings_and_submodules(tmp_path):
    repository(tmp_path / "cutlass", ["gemm.h"])
    work = repository(tmp_path / "work", ["core/a.h", "binding/setup.py"])
    git(work, "submodule", "add", tmp_path / "cutlass", "core/cutlass")
    assert {"core/a.h", "core/cutlass/gemm.h", "binding/setup.py"} < listed(work / "binding")


def test_outside_git_the_code_beside_the_library_is_taken(tmp_path):
    write_files(tmp_path, dict.fromkeys(["core/a.h", "binding/setup.py", "data/0.bin"], ""))
    assert listed(tmp_path / "binding", tmp_path) == {"core/a.h", "binding/setup.py"}


def test_a_download_in_an_ignored_folder_is_not_part_of_that_repository(tmp_path):
    repository(tmp_path, ["notes.py"], ["downloads/ext/setup.py"], ignore="downloads/")
    checkout = find_checkout(tmp_path / "downloads/ext", tmp_path / "downloads/ext")
    assert (checkout.repositories, listed(checkout.top)) == ([], {"setup.py"})


def test_a_link_stays_one_only_where_it_leads_into_the_copy(tmp_path):
    write_files(tmp_path, {"outside/a.h": "", "work/inside/b.h": ""})
    work = tmp_path / "work"
    links = {"near": "inside", "far": "../outside", "absolute": work / "inside"}
    for name, target in links.items():
        (work / name).symlink_to(target)
    commit_all(work)
    assert find_checkout(work, work).links == [work / "near"]
    assert listed(work) == {"inside/b.h", "far/a.h", "absolute/b.h"}
