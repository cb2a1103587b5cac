"""Builds fusedops/_C.so. The CUDA kernels are always part of it, with or without a GPU here.

Importing torch takes seconds, so it is left to the functions that need it. A call for the metadata
never waits for it, and a build compiles the CPU's kernels meanwhile.
"""

from __future__ import annotations

import copy
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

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
    "-fwhole-program",  # no other file calls them, so GCC may drop what the headers add unasked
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
    "-O1",  # for the host code, which only launches
    "-Xcicc=-O2",  # for the kernels: a sixth less time than -O3, for nearly the same code
    "-std=c++17",
    "--expt-relaxed-constexpr",
    "-Xcompiler=-fPIC",
    "-Xcompiler=-fvisibility=hidden",
]

# The options of build_ext that torch's command must follow too.
HANDED_ON = [
    *("build_lib", "build_temp", "debug", "define", "undef"),
    *("include_dirs", "libraries", "library_dirs", "link_objects", "rpath"),
]

NINJA_RULE = """\
builddir = {folder}
rule compile
  command = {command} $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
"""


class Build(build_ext):
    """Compiles the CPU's kernels while torch loads, and then hands over to torch's command."""

    def get_ext_filename(self, name: str) -> str:
        return name.replace(".", os.sep) + ".so"

    def build_extension(self, extension: Extension) -> None:
        with start_compiling(CPU_KERNELS, cxx_command(), self.build_temp) as ninja:
            add_torch_and_cuda(extension)
            wait_for(ninja)  # they take less time than the import
        command = torch_command()(self.distribution, no_python_abi_suffix=True)
        command.ensure_finalized()
        for option in HANDED_ON:
            setattr(command, option, getattr(self, option))
        command.run()


def torch_command() -> type[build_ext]:
    from torch.utils.cpp_extension import BuildExtension

    class BuildOpsBesideKernels(BuildExtension):
        """Compiles the CUDA kernels itself, while torch compiles the ops."""

        def build_extension(self, extension: Extension) -> None:
            kernels = CUDA_KERNELS + CPU_KERNELS
            objects = [object_of(source, self.build_temp) for source in kernels]
            ops = copy.copy(extension)
            ops.sources = [source for source in extension.sources if source not in kernels]
            ops.extra_objects = [*objects, *extension.extra_objects]
            self.force = True  # setuptools can't tell yet whether a kernel changes; ninja will
            link = self.compiler.link_shared_object

            with start_compiling(CUDA_KERNELS, nvcc_command(), self.build_temp) as ninja:

                def link_after_kernels(*arguments: object, **options: object) -> None:
                    wait_for(ninja)
                    link(*arguments, **options)

                self.compiler.link_shared_object = link_after_kernels
                if os.environ.get("MAX_JOBS") == "1":
                    wait_for(ninja)
                super().build_extension(ops)

    return BuildOpsBesideKernels


def object_of(source: str, build_folder: str) -> str:
    return str(Path(build_folder, f"{source}.o"))


def start_compiling(
    sources: list[str], command: list[str], build_folder: str
) -> subprocess.Popen[bytes]:
    """Compile the sources of one folder, at most MAX_JOBS at a time.

    The kernels include nothing of torch, and without torch's flags their command line is the same
    for every torch, so a compiler cache can share the objects.

    The command's last word is the option that names a dependency file.
    """

    def escaped(text: object) -> str:
        return str(text).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")

    if not shutil.which("ninja"):
        sys.exit("fusedops: ninja was not found. Install it with `pip install ninja`.")
    folder = Path(object_of(sources[0], build_folder)).parent
    rule = NINJA_RULE.format(folder=escaped(folder), command=escaped(shlex.join(command)))
    builds = [
        f"build {escaped(object_of(source, build_folder))}: compile {escaped(source)}\n"
        for source in sources
    ]
    folder.mkdir(parents=True, exist_ok=True)
    script = folder / "build.ninja"
    script.write_text(rule + "".join(builds))
    jobs = os.environ.get("MAX_JOBS", "")
    if not jobs.isdigit():  # ninja would start two more, and torch is at work too
        jobs = str(len(os.sched_getaffinity(0)))
    return subprocess.Popen(["ninja", "-v", "-f", str(script), "-j", jobs])


def wait_for(ninja: subprocess.Popen[bytes]) -> None:
    if ninja.wait() != 0:
        sys.exit("fusedops: the kernels did not compile; the messages are above.")


def nvcc_command() -> list[str]:
    """PYTORCH_NVCC and CC mean what they do to torch."""
    from torch.utils.cpp_extension import CUDA_HOME, _get_cuda_arch_flags

    nvcc = words_of("PYTORCH_NVCC") or [str(Path(CUDA_HOME, "bin", "nvcc"))]
    host_compiler = ["-ccbin", os.environ["CC"]] if os.environ.get("CC") else []
    dependencies = ["--generate-dependencies-with-compile", "--dependency-output"]
    return [*nvcc, *host_compiler, *NVCC_FLAGS, *sorted(_get_cuda_arch_flags()), *dependencies]


def cxx_command() -> list[str]:
    return [*(words_of("CXX") or ["c++"]), *words_of("CFLAGS"), *CPU_KERNEL_FLAGS, "-MMD", "-MF"]


def words_of(variable: str) -> list[str]:
    return shlex.split(os.environ.get(variable, ""))


def find_cudnn(cuda_home: str) -> tuple[Path, Path]:
    """Return cuDNN's include folder and library, preferring the wheel that torch loads."""
    roots = [Path(entry, "nvidia", "cudnn") for entry in sys.path]
    roots += [Path(root) for root in (os.environ.get("CUDNN_HOME"), cuda_home, sys.prefix) if root]
    for root in roots:
        libraries = sorted(root.glob("lib*/libcudnn.so.[0-9]"))
        if libraries and (root / "include" / "cudnn.h").is_file():
            return (root / "include").resolve(), libraries[-1].absolute()
    sys.exit(
        "fusedops: cuDNN was not found. Install the nvidia-cudnn wheel that this torch depends on, "
        "or set CUDNN_HOME to a folder with include/cudnn.h and lib/libcudnn.so.N."
    )


def add_torch_and_cuda(extension: Extension) -> None:
    """Give the extension the headers and libraries of torch, the toolkit and cuDNN."""
    import torch
    from torch.utils.cpp_extension import CUDA_HOME, CUDAExtension

    if torch.version.cuda is None:
        sys.exit(f"fusedops: torch {torch.__version__} has no CUDA support. Install a CUDA build.")
    if CUDA_HOME is None or not Path(CUDA_HOME, "bin", "nvcc").is_file():
        sys.exit("fusedops: nvcc was not found. Set CUDA_HOME to a CUDA toolkit; no GPU is needed.")
    if not torch.cuda.is_available():
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", DEFAULT_ARCHITECTURES)

    cudnn_include, cudnn_library = find_cudnn(CUDA_HOME)
    # conda keeps the toolkit's headers and libraries here.
    toolkit_targets = sorted(Path(CUDA_HOME).glob("targets/*-linux"))
    complete = CUDAExtension(
        extension.name,
        sources=extension.sources,
        depends=extension.depends,
        include_dirs=[str(cudnn_include), *(str(target / "include") for target in toolkit_targets)],
        library_dirs=[str(target / "lib") for target in toolkit_targets],
        # No run path: by the time this loads, torch has loaded the cuDNN of this name to use.
        extra_objects=[str(cudnn_library)],
        extra_compile_args={"cxx": OPS_FLAGS, "nvcc": []},
    )
    vars(extension).update(vars(complete))


def files(*patterns: str) -> list[str]:
    return [str(path) for pattern in patterns for path in sorted(Path("csrc").glob(pattern))]


CUDA_KERNELS = files("kernels/cuda/runtime.cpp", "kernels/cuda/*_kernels.cu")
CPU_KERNELS = files("kernels/cpu/*.cpp")
OPS = files("ops/extension.cpp")

setup(
    ext_modules=[
        Extension(
            "fusedops._C",
            sources=OPS + CUDA_KERNELS + CPU_KERNELS,
            depends=files("**/*.h", "**/*.cuh", "**/*.cpp", "**/*.cu"),
        )
    ],
    cmdclass={"build_ext": Build},
)
