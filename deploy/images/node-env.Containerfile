# The Node.js runtime. Keep its Node.js the same as the builder's, for compiled packages.
FROM node:22-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends tini \
 && rm -rf /var/lib/apt/lists/*
COPY environments/node /app
RUN cd /app && npm ci --ignore-scripts --no-audit --no-fund && rm -rf /root/.npm /app/*.py
ENV RUNTIME_HOST=0.0.0.0
ENV HOME=/tmp
WORKDIR /app
USER 10001:10001
EXPOSE 8888
ENTRYPOINT ["/usr/bin/tini", "-s", "--", "node", "/app/server.js"]
