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
    "-O3",
    "-g0",
    "-fvisibility=hidden",
    # Only when compiling: the symbols then bind to torch's OpenMP runtime, not to a second one.
    "-fopenmp",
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

NINJA_RULE = """\
builddir = {folder}
rule nvcc
  command = {nvcc} --generate-dependencies-with-compile --dependency-output $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
"""


class BuildWithSharedKernels(BuildExtension):
    """Compiles the .cu files itself. They include nothing of torch, and without torch's flags
    their command line is the same for every torch, so a compiler cache can share the objects."""

    def build_extension(self, extension: Extension) -> None:
        kernels = [source for source in extension.sources if source.endswith(".cu")]
        objects = compile_kernels(kernels, Path(self.build_temp, "nvcc"))
        rest = copy.copy(extension)
        rest.sources = [source for source in extension.sources if source not in kernels]
        rest.extra_objects = [*objects, *extension.extra_objects]
        rest.depends = [*objects, *extension.depends]
        super().build_extension(rest)


def compile_kernels(sources: list[str], folder: Path) -> list[str]:
    """Return the object files. PYTORCH_NVCC, CC and MAX_JOBS mean what they do to torch."""
    nvcc = shlex.split(os.environ.get("PYTORCH_NVCC", "")) or [str(Path(CUDA_HOME, "bin", "nvcc"))]
    host_compiler = ["-ccbin", os.environ["CC"]] if os.environ.get("CC") else []
    command = shlex.join([*nvcc, *host_compiler, *NVCC_FLAGS, *sorted(_get_cuda_arch_flags())])
    objects = [str(folder / f"{Path(source).stem}.o") for source in sources]

    def escaped(text: object) -> str:
        return str(text).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")

    folder.mkdir(parents=True, exist_ok=True)
    script = folder / "build.ninja"
    script.write_text(
        NINJA_RULE.format(folder=escaped(folder), nvcc=escaped(command))
        + "".join(f"build {escaped(o)}: nvcc {escaped(s)}\n" for o, s in zip(objects, sources))
    )
    verify_ninja_availability()
    jobs = os.environ.get("MAX_JOBS", "")
    ninja = ["ninja", "-v", "-f", str(script), *(["-j", jobs] if jobs.isdigit() else [])]
    if subprocess.run(ninja, check=False).returncode != 0:
        sys.exit("fusedops: the CUDA kernels did not compile; nvcc's messages are above.")
    return objects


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
    sources=files("ops/extension.cpp", "kernels/cuda/*.cu", "kernels/**/*.cpp"),
    depends=files("**/*.h", "**/*.cuh", "ops/*.cpp", "kernels/cuda/small/*.cu"),
    include_dirs=[str(cudnn_include), *(str(target / "include") for target in toolkit_targets)],
    library_dirs=[str(target / "lib") for target in toolkit_targets],
    # No run path: by the time this loads, torch has loaded a cuDNN of this name, and that is used.
    extra_objects=[str(cudnn_library)],
    extra_compile_args={"cxx": CXX_FLAGS, "nvcc": []},
)

setup(
    ext_modules=[extension],
    cmdclass={"build_ext": BuildWithSharedKernels.with_options(no_python_abi_suffix=True)},
)
