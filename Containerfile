# One image for gpu-binder and gpu-node-agent. The base needs Python 3.11 or newer with venv, and libstdc++.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_FIND_LINKS=/src/wheelhouse
WORKDIR /src

# The dependencies come first, so that a change of code reuses their layer.
# The pattern lets wheelhouse/ be absent. When it holds wheels, no index is asked.
COPY constraints.txt wheelhouse*/ wheelhouse/
COPY pyproject.toml ./
RUN python3 -m venv /opt/gpuhold \
 && if ls wheelhouse/*.whl >/dev/null 2>&1; then printf '[global]\nno-index = true\n' >/opt/gpuhold/pip.conf; fi \
 && python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' >requirements.txt \
 && /opt/gpuhold/bin/pip install --constraint wheelhouse/constraints.txt --requirement requirements.txt

COPY README.md LICENSE ./
COPY controller controller
COPY plugins/module_utils/gpuhold_host plugins/module_utils/gpuhold_host
# The import finds a base that lacks a library now, instead of on every node.
RUN /opt/gpuhold/bin/pip install --no-deps . \
 && /opt/gpuhold/bin/pip uninstall --yes pip setuptools \
 && /opt/gpuhold/bin/python -c "import grpc, gpuhold.binder.main"

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title=gpuhold org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /opt/gpuhold /opt/gpuhold
ENV PATH=/opt/gpuhold/bin:/usr/local/bin:/usr/bin:/bin PYTHONUNBUFFERED=1
USER 65532:65532
CMD ["gpu-binder"]
