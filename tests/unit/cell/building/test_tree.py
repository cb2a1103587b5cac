"""What a build sees of the checkout, and which edits make it run again."""

import os

import pytest
from support.projects import commit_all, git, snapshot, write_files

from torchmatrix.cell.build import MissingRequirementsError
from torchmatrix.cell.building.tree import BuildTree
from torchmatrix.cell.job import CellError
from torchmatrix.project.old_tree import check_out

DESCRIBE = "sh('git describe --tags --dirty > out/version; git ls-files > out/files')"
REUSED = "reused: the same sources and tools"


def tagged(folder, tag="v1"):
    commit_all(folder)
    git(folder, "tag", tag)
    return folder


def test_the_build_has_the_history_and_follows_it(build, write_library):
    project = tagged(write_library(DESCRIBE, {"tests/test_a.py": ""}))
    assert (build(project).read("version"), build(project).note) == ("v1", REUSED)
    write_files(project, {"tests/test_a.py": "# edited"})
    assert build(project).read("version") == "v1-dirty"
    again = build(tagged(project, "v2"))
    assert (again.read("version"), "git's commit" in again.note) == ("v2", True)


def test_a_build_that_never_asks_git_outlives_a_commit(build, write_library):
    project = tagged(write_library(""))
    build(project)
    git(project, "commit", "--allow-empty", "--message=more")
    assert build(project).note == REUSED


@pytest.mark.parametrize("kind", ["shallow", "worktree", "unborn"])
def test_any_kind_of_repository_serves(build, write_library, tmp_path, kind):
    project, other = write_library("sh('git ls-files > out/files')"), tmp_path / "other"
    if kind == "unborn":
        git(project, "init")
        git(project, "add", ".")
    else:
        write_files(tagged(project), {"later": ""})
        commit_all(project)
    if kind == "shallow":
        git(project, "clone", "--depth=1", project.as_uri(), other)
    if kind == "worktree":
        git(project, "worktree", "add", "--detach", other)
    assert "packer.py" in build(other if other.exists() else project).read("files")


def test_whatever_the_build_does_the_users_repository_stays(build, write_library, monkeypatch):
    script = "sh('git tag mine; git rm -q unique; git checkout -qb other; git gc -q')"
    project = tagged(write_library(script))
    before = snapshot(project)
    monkeypatch.setenv("GIT_DIR", str(project / ".git"))  # as in a hook
    build(project)
    assert snapshot(project) == before


def test_a_submodule_is_there_and_needs_no_update(build, write_library, tmp_path):
    commit_all(write_files(tmp_path / "cutlass", {"gemm.h": "committed"}))
    project = tagged(write_library("sh('git submodule update --init; cp cutlass/gemm.h out')"))
    git(project, "submodule", "add", tmp_path / "cutlass")
    commit_all(project)
    (tmp_path / "cutlass").rename(tmp_path / "unreachable")
    write_files(project, {"cutlass/gemm.h": "edited"})
    assert build(project).read("gemm.h") == "edited"


def test_of_the_siblings_only_what_was_read_rebuilds(build, write_library, tmp_path):
    binding = write_library("sh('cat ../core/*.h > out/headers')", where="repository/binding")
    top = write_files(binding.parent, {"core/a.h": "a", "core/notes.md": "", "docs/a.md": ""})
    commit_all(top)
    build(binding)
    write_files(top, {"core/notes.md": "edited", "docs/a.md": "edited", "docs/b.md": ""})
    assert build(binding).note == REUSED
    write_files(top, {"core/a.h": "A"})
    assert build(binding).note == "compiled: ../core/a.h changed"
    write_files(top, {"core/b.h": "b"})
    assert build(binding).read("headers") == "Ab"


def test_a_new_source_in_a_new_sibling_is_seen(build, write_library):
    binding = write_library("sh('echo ../*/*.c > out/found')", where="repository/binding")
    commit_all(binding.parent)
    build(binding)
    write_files(binding.parent, {"op_b/b.c": ""})
    assert build(binding).read("found") == "../op_b/b.c"


def test_the_generator_of_a_siblings_ignored_header_is_an_input(build, write_library):
    script = "sh('cd ../core; [ gen.h -nt gen.sh ] || sh gen.sh; cp gen.h ../binding/out')"
    binding = write_library(script, where="repository/binding")
    files = {".gitignore": "gen.h", "core/gen.sh": "echo 1 > gen.h", "core/gen.h": "1"}
    top = write_files(binding.parent, files)
    os.utime(top / "core/gen.sh", (1e9, 1e9))
    commit_all(top)
    build(binding)
    write_files(top, {"core/gen.sh": "echo 2 > gen.h"})
    assert build(binding).read("gen.h") == "2"


def test_an_ignored_input_that_the_build_misses_is_given_to_it(build, write_library):
    files = {".gitignore": ".deps/", ".deps/include/dep.h": "first"}
    project = tagged(
        write_library("open('out/a', 'w').write(open('.deps/include/dep.h').read())", files)
    )
    assert build(project).read("a") == "first"
    write_files(project, {".deps/include/dep.h": "second"})
    assert build(project).read("a") == "second"


@pytest.mark.parametrize("place", ["untracked", "ignored", "outside git"])
def test_a_build_can_write_into_an_empty_folder_while_that_exists(build, write_library, place):
    ignore = {".gitignore": "gen/" if place == "ignored" else ""}
    project = write_library("sh('echo made > gen/include/a.h; cp gen/include/a.h out')", ignore)
    if place != "outside git":
        commit_all(project)
    (project / "gen/include").mkdir(parents=True)
    assert (build(project).read("a.h"), build(project).note) == ("made", REUSED)
    (project / "gen/include").rmdir()
    with pytest.raises(CellError, match="gen/include"):
        build(project)


def test_an_empty_folder_that_the_build_leaves_alone_is_no_input(build, write_library):
    project = tagged(write_library(""))
    (project / "logs").mkdir()
    build(project)
    (project / "logs").rename(project / "checkpoints")
    assert build(project).note == REUSED


def test_a_test_file_rebuilds_only_if_the_build_reads_it(build, write_library):
    tests = {"tests/shapes.py": "1", "tests/test_a.py": ""}
    project = tagged(write_library("sh('git describe --tags; cp tests/shapes.py out')", tests))
    write_files(project, {"tests/test_a.py": "# makes it dirty"})
    build(project)
    write_files(project, {"tests/test_a.py": "# edited again"})
    assert build(project).note == REUSED
    write_files(project, {"tests/shapes.py": "2"})
    assert build(project).read("shapes.py") == "2"


def test_where_reads_do_not_show_every_file_counts(build, write_library, monkeypatch):
    monkeypatch.setattr(BuildTree, "records_reads", False)
    project = write_library("", {"tests/test_a.py": ""})
    build(project)
    write_files(project, {"tests/test_a.py": "# edited"})
    assert build(project).note == "compiled: tests/test_a.py changed"


def test_a_sibling_that_is_edited_during_the_build_is_built_again(build, write_library, tmp_path):
    header = tmp_path / "repository/core/a.h"
    script = f"sh('cp ../core/a.h out; echo later > {header}')"
    binding = write_library(script, where="repository/binding")
    commit_all(write_files(binding.parent, {"core/a.h": "first"}))
    assert [build(binding).read("a.h") for _ in range(2)] == ["first", "later"]


def test_the_merge_base_is_built_with_its_own_tag(build, write_library, tmp_path):
    project = tagged(write_library(DESCRIBE))
    old = git(project, "rev-parse", "HEAD")
    tagged(write_files(project, {"new.h": ""}), "v2")
    then = build(check_out(project, old, tmp_path / "scratch").copy)
    assert (then.read("version"), "new.h" in then.read("files")) == ("v1", False)


def test_a_tracked_release_in_dist_is_not_taken_for_the_new_wheel(build, write_library):
    project = tagged(write_library("sh('echo new > out/a')", {"dist/lib-0-py3-none-any.whl": ""}))
    assert build(project).read("a") == "new"


def test_the_backend_is_asked_what_it_needs(build, write_library):
    asks = {"ASKS_FOR": "pytest>=1 pytest<1 absent torch==0 other;os_name=='nt'"}
    with pytest.raises(MissingRequirementsError) as caught:
        build(write_library(""), key="ours", env=asks)
    assert caught.value.lines == ("pytest<1", "absent")
