# Builds Node.js packages. The full base image has Python and compilers.
FROM node:22
RUN apt-get update \
 && apt-get install --yes --no-install-recommends tini \
 && rm -rf /var/lib/apt/lists/*
COPY environments/builder.py /app/builder.py
COPY environments/node /app/node
COPY deploy/images/node-build /app/bin/build
RUN python3 -m compileall -q /app
ENV PATH=/app/bin:$PATH
ENV BUILDER_HOST=0.0.0.0
ENV HOME=/tmp
USER 10001:10001
EXPOSE 8001
ENTRYPOINT ["/usr/bin/tini", "-s", "--", "python3", "-P", "/app/builder.py"]
