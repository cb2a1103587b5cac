from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="doubling",
    version="0.1.0",
    packages=["doubling"],
    ext_modules=[CUDAExtension("doubling._C", ["csrc/kernel.cu"])],
    cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
)
