# Builds packages of scripts and programs. The full base image has C compilers.
FROM python:3.13
RUN apt-get update \
 && apt-get install --yes --no-install-recommends tini \
 && rm -rf /var/lib/apt/lists/*
RUN python -m compileall -q -x '/(site-packages|test|idlelib|turtledemo)/' /usr/local/lib/python3.13
COPY environments/builder.py /app/builder.py
COPY environments/binary /app/binary
COPY deploy/images/binary-build /app/bin/build
RUN python3 -m compileall -q /app
ENV PATH=/app/bin:$PATH
ENV BUILDER_HOST=0.0.0.0
ENV HOME=/tmp
USER 10001:10001
EXPOSE 8001
ENTRYPOINT ["/usr/bin/tini", "-s", "--", "python3", "-P", "/app/builder.py"]
