# From the repository's root: docker build -f infra/Dockerfile -t unhem .
FROM python:3.14-slim AS build
COPY . /source
RUN pip install --no-cache-dir uv \
    && uv venv /opt/unhem \
    && uv pip install --python /opt/unhem --no-cache --compile-bytecode \
        --constraints /source/requirements.lock /source

FROM python:3.14-slim
COPY --from=build /opt/unhem /opt/unhem
RUN useradd --create-home --uid 1000 unhem
USER 1000
WORKDIR /home/unhem
ENV PATH=/opt/unhem/bin:$PATH \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    MALLOC_TRIM_THRESHOLD_=268435456 \
    MALLOC_MMAP_THRESHOLD_=33554432 \
    DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=false \
    OMP_NUM_THREADS=1 \
    OPENBLAS_NUM_THREADS=1
CMD ["unhem", "--help"]
