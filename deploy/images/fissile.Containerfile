# Every component, the fetcher and the CLI. Build it from the repository's root: `make images`.
# The full base image has a C compiler.
FROM python:3.13 AS build
WORKDIR /source
COPY requirements/images requirements/images
RUN pip install --no-cache-dir --no-deps --require-hashes -r requirements/images/build.txt
# nkeys has no wheel of its own.
RUN pip wheel --no-cache-dir --no-deps --no-build-isolation --require-hashes --only-binary :all: --no-binary nkeys --wheel-dir /wheels -r requirements/images/fissile.txt
COPY . .
RUN pip wheel --no-cache-dir --no-deps --no-build-isolation --wheel-dir /wheels .
# With no index, only the pinned wheels can be installed.
ARG EXTRAS=s3,kafka,rabbitmq,redis,mqtt,nats,azure,mcp
RUN python -m venv --without-pip /opt/fissile \
 && pip --python /opt/fissile/bin/python install --no-cache-dir --no-index --find-links /wheels "fissile[$EXTRAS]"

FROM python:3.13-slim
# The builder clones packages' sources.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends git openssh-client tini \
 && rm -rf /var/lib/apt/lists/*
# ssh refuses to run as a user who has no name.
RUN groupadd --gid 10001 fissile \
 && useradd --uid 10001 --gid 10001 --home-dir /tmp --no-create-home --no-log-init fissile
RUN python -m compileall -q -x '/(site-packages|test|idlelib|turtledemo)/' /usr/local/lib/python3.13
COPY --from=build /opt/fissile /opt/fissile
ENV PATH=/opt/fissile/bin:$PATH
ENV HOME=/tmp
USER 10001:10001
ENTRYPOINT ["/usr/bin/tini", "-s", "--", "fissile"]
CMD ["--help"]
