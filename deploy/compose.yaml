# Fissile on one machine. After `make images`:
#   FISSILE_TOKEN=... docker compose --file deploy/compose.yaml up
# Functions run as processes inside the one container, as they do under `fissile up`.
name: fissile
services:
  fissile:
    image: localhost/fissile/standalone:0.1.0
    build:
      context: ..
      dockerfile: deploy/images/standalone.Containerfile
    environment:
      FISSILE_TOKEN: ${FISSILE_TOKEN:?set FISSILE_TOKEN to a secret of your own, for the API}
    ports:
      - 127.0.0.1:8888:8888
      - 127.0.0.1:8880:8880
    volumes:
      - data:/data
    restart: unless-stopped
    stop_grace_period: 20s
    healthcheck:
      test: [CMD, fissile, status]
      start_period: 30s
volumes:
  data:
