from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="clipscale",
    version="0.1.0",
    packages=["clipscale"],
    ext_modules=[CUDAExtension("clipscale._C", ["csrc/binding.cpp", "csrc/kernel.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
