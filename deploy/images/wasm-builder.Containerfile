# Builds WASI modules from Go. The base image has Python, for Mercurial.
FROM golang:1.26-trixie
RUN apt-get update \
 && apt-get install --yes --no-install-recommends tini \
 && rm -rf /var/lib/apt/lists/*
COPY environments/builder.py /app/builder.py
COPY environments/go /app/go
COPY environments/wasm /app/wasm
COPY deploy/images/wasm-build /app/bin/build
RUN python3 -m compileall -q /app
ENV PATH=/app/bin:$PATH
ENV BUILDER_HOST=0.0.0.0
ENV HOME=/tmp
ENV GOPATH=/tmp/go
USER 10001:10001
EXPOSE 8001
ENTRYPOINT ["/usr/bin/tini", "-s", "--", "python3", "-P", "/app/builder.py"]
