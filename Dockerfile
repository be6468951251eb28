# The sandbox image. `warpgrade build-image` builds it from the installed package.
# It holds no problem, no service code and no C compiler.
ARG BASE_IMAGE=python:3.12-slim
FROM ${BASE_IMAGE}

RUN python3 -c "import ctypes; ctypes.CDLL('libseccomp.so.2')" 2>/dev/null \
    || (apt-get update && apt-get install -y --no-install-recommends libseccomp2 && rm -rf /var/lib/apt/lists)

COPY constraints.txt /opt/warpgrade/
# A package index with another build of torch, such as that for CUDA 12. The default build needs NVIDIA's driver 580.
ARG TORCH_INDEX=
RUN [ -z "$TORCH_INDEX" ] || PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir --force-reinstall \
    --index-url "$TORCH_INDEX" -c /opt/warpgrade/constraints.txt torch
RUN PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir -c /opt/warpgrade/constraints.txt \
    "numpy>=2.0" "nvidia-ml-py>=12.535" "pydantic>=2.12" "torch>=2.11,<2.17" "triton>=3.6,<3.10"

COPY sandbox/warpgrade_sandbox /opt/warpgrade/warpgrade_sandbox
RUN python3 -m compileall -q /opt/warpgrade && chmod -R a+rX /opt/warpgrade

ENV PYTHONPATH=/opt/warpgrade
USER 65534:65534
