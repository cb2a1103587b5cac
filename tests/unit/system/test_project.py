from support.projects import commit_all, git, snapshot, write_files

from torchmatrix.system import git as repository
from torchmatrix.system import network, project


def test_source_files_leave_out_what_tools_leave_behind(tmp_path):
    sources = ["csrc/build/op.cu", "pkg/__init__.py", "setup.py", "vendor/libfoo.so"]
    leftovers = [".git/HEAD", "build/op.o", "pkg/_C.abi3.so", "env/pyvenv.cfg", "reports/x/a.xml"]
    write_files(tmp_path, dict.fromkeys(sources + leftovers, "") | {"out/run.json": '"policy"'})
    (tmp_path / "pkg/loop").symlink_to(tmp_path)
    assert [str(path.relative_to(tmp_path)) for path in project.source_files(tmp_path)] == sources


def test_export_includes_submodules_and_touches_nothing(tmp_path):
    commit_all(write_files(tmp_path / "cutlass", {"gemm.h": "old"}))
    work = write_files(tmp_path / "work", {"op.cu": "old"})
    commit_all(work)
    git(work, "submodule", "add", tmp_path / "cutlass")
    commit = commit_all(work)
    write_files(work, {"op.cu": "new", "cutlass/gemm.h": "new"})
    before = snapshot(work)
    repository.export(work, commit, tmp_path / "then")
    assert (tmp_path / "then/op.cu").read_text() == "old"
    assert (tmp_path / "then/cutlass/gemm.h").read_text() == "old"
    assert snapshot(work) == before


def test_pips_index_is_used_until_uv_has_its_own(tmp_path, monkeypatch):
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL", "UV_NO_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    write_files(tmp_path, {"pip.conf": "[global]\nindex-url = file:///pip", "uv.toml": ""})
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    assert network.user_indexes().default == "file:///pip"
    write_files(tmp_path, {"uv.toml": "[[index]]\nurl = 'file:///uv'\ndefault = true"})
    assert network.user_indexes().default == "file:///uv"
