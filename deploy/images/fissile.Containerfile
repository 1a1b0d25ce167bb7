# Every component, the fetcher and the CLI. Build it from the repository's root: `make images`.
FROM python:3.13-slim AS build
WORKDIR /source
COPY requirements/run.txt requirements/run.txt
RUN python -m venv /opt/fissile \
 && /opt/fissile/bin/pip install --no-cache-dir --no-deps --require-hashes --requirement requirements/run.txt
COPY . .
ARG EXTRAS=s3,kafka,rabbitmq,redis,mqtt,nats,azure,mcp
RUN /opt/fissile/bin/pip install --no-cache-dir --no-build-isolation ".[$EXTRAS]"

FROM python:3.13-slim
# The builder clones packages' sources.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends git \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/fissile /opt/fissile
ENV PATH=/opt/fissile/bin:$PATH
ENV HOME=/tmp
USER 10001:10001
ENTRYPOINT ["fissile"]
CMD ["--help"]
