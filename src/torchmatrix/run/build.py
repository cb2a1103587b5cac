"""Compiles the library from a copy of its sources, and keeps the result by its inputs."""

import re
import shutil
from pathlib import Path

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile

from torchmatrix.model.config import Library
from torchmatrix.model.environment import Environment
from torchmatrix.model.errors import UnavailableError
from torchmatrix.model.record import Record
from torchmatrix.run.diagnosis import compiler_errors, machine_trouble
from torchmatrix.run.job import INCELL, CellError, bytecode_folder, python_variables
from torchmatrix.system import cache, machine, project
from torchmatrix.system.log import Finished, StageLog, last_lines

_MISSING_TOOL = 78  # as in torchmatrix_cell/build.py
_ARCHS_WITHOUT_GPU = ("8.0+PTX",)
_SCRIPTS = ("torchmatrix_cell/build.py", "torchmatrix_cell/toolchain.py")


class Build(Record, frozen=True):
    site: Path
    """The folder that the wheel is installed in."""
    note: str


def build_library(
    library: Library, source: Path, environment: Environment, contents: str, log: StageLog
) -> Build:
    """`contents` names everything in the environment that a build could depend on."""
    if re.search(r"\s", str(cache.root())):
        raise UnavailableError(
            f"torch can't compile under '{cache.root()}', which has a space. "
            "Set TORCHMATRIX_CACHE_DIR to another folder."
        )
    if not source.is_dir():
        raise UnavailableError(f"{source} does not exist.")
    files = project.source_files(source)
    settings = {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": ";".join(_archs(library))} | library.env
    recipe = project.content_digest(INCELL, [INCELL / name for name in _SCRIPTS])
    sources = project.content_digest(source, files)

    def make(entry: Path) -> None:
        copy = log.scratch / "source"
        _copy(files, source, copy)
        if project.content_digest(copy, [copy / f.relative_to(source) for f in files]) != sources:
            raise UnavailableError(f"{source} changed while it was being copied. Run again.")
        wheel = _compile(copy, project.has_cuda_sources(files), settings, environment, log)
        _install(wheel, entry, environment)

    entry, is_new = cache.entry("builds", cache.digest(sources, settings, contents, recipe), make)
    return Build(entry / "site", "compiled" if is_new else "reused: the same sources and tools")


def _archs(library: Library) -> tuple[str, ...]:
    present = sorted({gpu.capability for gpu in machine.gpus()}) if not library.archs else []
    return library.archs or tuple(present) or _ARCHS_WITHOUT_GPU


def _copy(files: list[Path], source: Path, target: Path) -> None:
    for file in files:
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)
        copy.chmod(copy.stat().st_mode | 0o200)


def _compile(
    copy: Path, needs_nvcc: bool, settings: dict[str, str], environment: Environment, log: StageLog
) -> Path:
    out, objects = log.scratch / "wheel", cache.folder("ccache")
    out.mkdir()
    packaging = project.read_packaging(copy)
    argv = [
        environment.python,
        "-m",
        "torchmatrix_cell.build",
        str(out),
        f"--backend={packaging.backend}",
    ]
    argv += [f"--backend-path={path}" for path in packaging.backend_path]
    argv += ["--needs-nvcc"] if needs_nvcc else []
    defaults = {
        "MAX_JOBS": str(machine.compile_jobs()),
        "CCACHE_DIR": str(objects),
        # Each build has a new folder, which must not count as a difference.
        "CCACHE_BASEDIR": str(log.scratch),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_COMPILERCHECK": "content",
    }
    finished = log.run(
        environment.launch,
        argv,
        python_variables(environment, defaults | environment.variables | settings),
        cwd=copy,
        reads=[INCELL],
        writes=[objects, bytecode_folder(environment)],
    )
    wheel = next(out.glob("*.whl"), None)
    if not (finished.ok and wheel):
        raise _failure(finished, copy, log)
    return wheel


def _failure(finished: Finished, copy: Path, log: StageLog) -> Exception:
    if trouble := machine_trouble(finished.output):
        return UnavailableError(f"The machine could not finish the build: {trouble}")
    if finished.ending.timed_out:
        return log.out_of_time("compiling; raise timeouts.build if it needs longer")
    if finished.ending.status == _MISSING_TOOL:
        return UnavailableError(last_lines(finished.output, 1))
    cause = compiler_errors(finished.output) or "The build made no wheel."
    # Paths as the maintainer knows them, not as in the copy.
    return CellError("build-failed", re.sub(rf"(?m){re.escape(str(copy))}/|^(\.\./)+", "", cause))


def _install(wheel: Path, entry: Path, environment: Environment) -> None:
    scheme = dict.fromkeys(("purelib", "platlib"), str(entry / "site"))
    scheme |= {name: str(entry / name) for name in ("scripts", "headers", "data")}
    destination = SchemeDictionaryDestination(scheme, environment.python, script_kind="posix")
    with WheelFile.open(wheel) as source:
        installer.install(source, destination, additional_metadata={})
