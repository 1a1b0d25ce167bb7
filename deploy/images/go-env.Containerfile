# The Go runtime. Keep its Go the same as the builder's, for plugins.
FROM golang:1.26-trixie AS build
COPY environments/go /source
RUN cd /source && go build -o /server ./host

FROM debian:trixie-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates tini \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /server /app/server
ENV RUNTIME_HOST=0.0.0.0
ENV HOME=/tmp
WORKDIR /app
USER 10001:10001
EXPOSE 8888
ENTRYPOINT ["/usr/bin/tini", "-s", "--", "/app/server"]
