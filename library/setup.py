"""Builds fusedops/_C.so. The CUDA kernels are always part of it, with or without a GPU here."""

from __future__ import annotations

import copy
import os
import shlex
import subprocess
import sys
from pathlib import Path

import torch
from setuptools import Extension, setup
from torch.utils.cpp_extension import (
    CUDA_HOME,
    BuildExtension,
    CUDAExtension,
    _get_cuda_arch_flags,
    verify_ninja_availability,
)

DEFAULT_ARCHITECTURES = "8.0;9.0"

CXX_FLAGS = [
    "-g0",
    "-fvisibility=hidden",
    # Only when compiling: the symbols then bind to torch's OpenMP runtime, not to a second one.
    "-fopenmp",
]
# The ops only check and dispatch, and torch's headers make them the slowest file to compile.
OPS_FLAGS = [
    *CXX_FLAGS,
    "-O1",  # calls take no longer than at -O3
    "--param=ggc-min-heapsize=2097152",  # in kB; GCC's garbage collector would free little
]
CPU_KERNEL_FLAGS = [
    *CXX_FLAGS,
    "-O3",
    "-std=c++17",
    "-fPIC",
    "-Wall",
    # Lets loops with selects and square roots vectorise. Neither flag changes a result.
    "-fno-trapping-math",
    "-fno-math-errno",
    # Keeps the rounding of the CPU kernels the same on every instruction set.
    "-ffp-contract=off",
]
NVCC_FLAGS = [
    "-O1",  # for the host code, which only launches; the kernels are always fully optimised
    "-std=c++17",
    "--expt-relaxed-constexpr",
    "-Xcompiler=-fPIC",
    "-Xcompiler=-fvisibility=hidden",
]

NINJA_RULES = """\
builddir = {folder}
rule cu
  command = {nvcc} --generate-dependencies-with-compile --dependency-output $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
rule cpp
  command = {cxx} -MMD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
"""


class BuildWithSharedKernels(BuildExtension):
    """Compiles the kernels itself, while torch compiles the ops.

    The kernels include nothing of torch, and without torch's flags their command line is the same
    for every torch, so a compiler cache can share the objects.
    """

    def build_extension(self, extension: Extension) -> None:
        folder = Path(self.build_temp, "kernels")
        objects = {source: str(folder / f"{Path(source).name}.o") for source in KERNELS}
        ops = copy.copy(extension)
        ops.sources = [source for source in extension.sources if source not in KERNELS]
        ops.extra_objects = [*objects.values(), *extension.extra_objects]
        self.force = True  # setuptools can't tell yet whether a kernel changes; ninja will
        link = self.compiler.link_shared_object

        with start_compiling(objects, folder) as ninja:

            def link_after_kernels(*arguments: object, **options: object) -> None:
                if ninja.wait() != 0:
                    sys.exit("fusedops: the kernels did not compile; the messages are above.")
                link(*arguments, **options)

            self.compiler.link_shared_object = link_after_kernels
            if os.environ.get("MAX_JOBS") == "1":
                ninja.wait()
            super().build_extension(ops)


def start_compiling(objects: dict[str, str], folder: Path) -> subprocess.Popen[bytes]:
    """Compile each source to its object file, at most MAX_JOBS at a time."""

    def escaped(text: object) -> str:
        return str(text).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")

    rules = NINJA_RULES.format(
        folder=escaped(folder), nvcc=escaped(nvcc_command()), cxx=escaped(cxx_command())
    )
    builds = [
        f"build {escaped(target)}: {Path(source).suffix[1:]} {escaped(source)}\n"
        for source, target in objects.items()
    ]
    folder.mkdir(parents=True, exist_ok=True)
    script = folder / "build.ninja"
    script.write_text(rules + "".join(builds))
    verify_ninja_availability()
    jobs = os.environ.get("MAX_JOBS", "")
    if not jobs.isdigit():  # ninja would start two more, and torch's compiler is running too
        jobs = str(len(os.sched_getaffinity(0)))
    return subprocess.Popen(["ninja", "-v", "-f", str(script), "-j", jobs])


def nvcc_command() -> str:
    """PYTORCH_NVCC and CC mean what they do to torch."""
    nvcc = words_of("PYTORCH_NVCC") or [str(Path(CUDA_HOME, "bin", "nvcc"))]
    host_compiler = ["-ccbin", os.environ["CC"]] if os.environ.get("CC") else []
    return shlex.join([*nvcc, *host_compiler, *NVCC_FLAGS, *sorted(_get_cuda_arch_flags())])


def cxx_command() -> str:
    return shlex.join([*(words_of("CXX") or ["c++"]), *words_of("CFLAGS"), *CPU_KERNEL_FLAGS])


def words_of(variable: str) -> list[str]:
    return shlex.split(os.environ.get(variable, ""))


def find_cudnn() -> tuple[Path, Path]:
    """Return cuDNN's include folder and library, preferring the wheel that torch loads."""
    roots = [Path(entry, "nvidia", "cudnn") for entry in sys.path]
    roots += [Path(root) for root in (os.environ.get("CUDNN_HOME"), CUDA_HOME, sys.prefix) if root]
    for root in roots:
        libraries = sorted(root.glob("lib*/libcudnn.so.[0-9]"))
        if libraries and (root / "include" / "cudnn.h").is_file():
            return (root / "include").resolve(), libraries[-1].absolute()
    sys.exit(
        "fusedops: cuDNN was not found. Install the nvidia-cudnn wheel that this torch depends on, "
        "or set CUDNN_HOME to a folder with include/cudnn.h and lib/libcudnn.so.N."
    )


def files(*patterns: str) -> list[str]:
    return [str(path) for pattern in patterns for path in sorted(Path("csrc").glob(pattern))]


KERNELS = files("kernels/cuda/units/*.cu", "kernels/cpu/*.cpp")

if torch.version.cuda is None:
    sys.exit(f"fusedops: torch {torch.__version__} has no CUDA support. Install a CUDA build.")
if CUDA_HOME is None or not Path(CUDA_HOME, "bin", "nvcc").is_file():
    sys.exit("fusedops: nvcc was not found. Set CUDA_HOME to a CUDA toolkit; no GPU is needed.")
if not torch.cuda.is_available():
    os.environ.setdefault("TORCH_CUDA_ARCH_LIST", DEFAULT_ARCHITECTURES)

cudnn_include, cudnn_library = find_cudnn()
# conda keeps the toolkit's headers and libraries here.
toolkit_targets = sorted(Path(CUDA_HOME).glob("targets/*-linux"))

extension = CUDAExtension(
    "fusedops._C",
    sources=[*files("ops/extension.cpp", "kernels/cuda/*.cpp", "kernels/cudnn/*.cpp"), *KERNELS],
    depends=files("**/*.h", "**/*.cuh", "ops/*.cpp", "kernels/cuda/*.cu"),
    include_dirs=[str(cudnn_include), *(str(target / "include") for target in toolkit_targets)],
    library_dirs=[str(target / "lib") for target in toolkit_targets],
    # No run path: by the time this loads, torch has loaded a cuDNN of this name, and that is used.
    extra_objects=[str(cudnn_library)],
    extra_compile_args={"cxx": OPS_FLAGS, "nvcc": []},
)

setup(
    ext_modules=[extension],
    cmdclass={"build_ext": BuildWithSharedKernels.with_options(no_python_abi_suffix=True)},
)
