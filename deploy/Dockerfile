FROM python:3.12.8-slim
COPY pyproject.toml requirements.lock README.md LICENSE /source/
COPY uss_dagster /source/uss_dagster
RUN pip install --no-cache-dir --constraint /source/requirements.lock '/source[events]'

WORKDIR /project
ENV DAGSTER_HOME=/project/.uss
COPY workspace.yaml ./
RUN mkdir .uss && echo 'telemetry: {enabled: false}' >.uss/dagster.yaml && useradd uss && chown -R uss .uss
USER uss
