# Any image with Python 3.11 or later, its venv module and glibc.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS base
# Kernels are compiled for this class of processor, so that they run on hosts other than the
# builder's. x86-64-v3 is AVX2; for Arm or an older host, give "generic".
ARG CPU=x86-64-v3
ENV PATH=/opt/ngramd/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/ngramd/kernels \
    NUMBA_CPU_NAME=${CPU} \
    NUMBA_CPU_FEATURES=""

FROM base AS build
WORKDIR /src
COPY requirements.txt requirements-dev.txt ./
RUN python3 -m venv /opt/ngramd \
    && /opt/ngramd/bin/pip install --no-cache-dir --requirement requirements.txt
COPY pyproject.toml README.md ./
COPY service ./service
# The image has no pip, so its optional dependencies are chosen here, separated by commas.
# requirements-dev.txt pins them.
ARG EXTRAS=subwords
RUN /opt/ngramd/bin/pip install --no-cache-dir --constraint requirements-dev.txt ".[${EXTRAS}]" \
    && /opt/ngramd/bin/pip uninstall --yes pip setuptools \
    && /opt/ngramd/bin/ngramd compile \
    && chmod -R a+rX /opt/ngramd/kernels

FROM base
COPY --from=build /opt/ngramd /opt/ngramd
COPY deploy/healthcheck.py deploy/swap-model.sh /opt/ngramd/bin/
# Other containers can reach this address, so the server needs NGRAMD_API_KEYS or --no-auth.
ENV NGRAMD_BIND=0.0.0.0:8000
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --start-period=1m CMD ["python", "/opt/ngramd/bin/healthcheck.py"]
ENTRYPOINT ["ngramd"]
CMD ["serve"]
