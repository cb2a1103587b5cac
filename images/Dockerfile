# The recipe of every cell's image, on any plain Debian or Ubuntu base.
#
# torchmatrix builds `base` once, then `layer` once for each of: Python and gcc, the CUDA
# libraries, torch, nvcc, the other packages, cuDNN. It downloads each layer's files on the host,
# with the host's proxy, index and CA settings. So no step here touches the network, and no
# credential can reach an image or its history.

ARG BASE
ARG PARENT

FROM ${BASE} AS base
LABEL org.torchmatrix="image"
ENV CUDA_HOME=/opt/torchmatrix/cuda/home \
    PATH=/opt/torchmatrix/tools/bin:/opt/torchmatrix/cuda/home/bin:${PATH}

FROM ${PARENT} AS layer
COPY layer/ /opt/torchmatrix/
