# From the root of the checkout: docker build -f ops/deploy/Dockerfile -t ctrlflow .

FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY ctrlflow ctrlflow
COPY actors actors
COPY definitions definitions
COPY ops ops
COPY ports ports
# Add the packages that your flows import.
RUN python -m venv /opt/ctrlflow && /opt/ctrlflow/bin/pip install --no-cache-dir ".[postgres]"

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home --home-dir /var/lib/ctrlflow ctrlflow
COPY --from=build /opt/ctrlflow /opt/ctrlflow
ENV PATH=/opt/ctrlflow/bin:$PATH CTRLFLOW_DATA=/var/lib/ctrlflow
USER 10001
WORKDIR /var/lib/ctrlflow
VOLUME /var/lib/ctrlflow
# The image has no nats-server, so set CTRLFLOW_NATS.
ENTRYPOINT ["ctrlflow"]
CMD ["serve"]
