# Pursuit in a virtual environment. compose.yaml chooses the extras for each service.
# BASE may be any Debian or Ubuntu image whose python3 has venv.
ARG BASE=python:3.14.8-slim-trixie

FROM ${BASE} AS build
ARG EXTRAS=train
ARG CONSTRAINTS=constraints.txt
# This uv option selects the CPU build of torch. An empty value selects the CUDA build (several GB).
ARG TORCH_OPTION=--torch-backend=cpu
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/root/.cache \
    python3 -m venv /opt/uv && /opt/uv/bin/pip install uv==0.14.1 && \
    python3 -m venv --without-pip /opt/venv && \
    /opt/uv/bin/uv pip install --python /opt/venv/bin/python --compile-bytecode --link-mode copy \
        ${TORCH_OPTION:+"$TORCH_OPTION"} --constraint "${CONSTRAINTS}" ".[${EXTRAS}]"

FROM ${BASE}
# Numba's threads need OpenMP.
RUN apt-get update && \
    apt-get install --yes --no-install-recommends libgomp1 && \
    rm -rf /var/lib/apt/lists/* && \
    mkdir --mode=1777 /cache
COPY --from=build /opt/venv /opt/venv
COPY docker/entrypoint.sh docker/train.sh /usr/local/bin/
ENV HOME=/cache PATH=/opt/venv/bin:${PATH}
WORKDIR /project
ENTRYPOINT ["entrypoint.sh"]
CMD ["pursuit", "--help"]
