# `fissile up` with its own nats-server, for deploy/compose.yaml and FissileContainer.
# Build it with `make images IMAGES="fissile standalone"`.
ARG PLATFORM=localhost/fissile/fissile:0.1.0
FROM nats:2.15.3 AS nats

FROM $PLATFORM
COPY --from=nats /nats-server /usr/local/bin/nats-server
USER 0:0
RUN install --directory --owner 10001 --group 10001 /data
USER 10001:10001
ENV FISSILE_HOME=/data/fissile
EXPOSE 8880 8888
CMD ["up", "--router-host=0.0.0.0", "--api-host=0.0.0.0"]
