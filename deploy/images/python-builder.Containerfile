# Builds Python packages. The full base image has the compilers that source distributions need.
FROM python:3.13
RUN apt-get update \
 && apt-get install --yes --no-install-recommends tini \
 && rm -rf /var/lib/apt/lists/*
RUN python -m compileall -q -x '/(site-packages|test|idlelib|turtledemo)/' /usr/local/lib/python3.13
COPY requirements/images/python-builder.txt /requirements.txt
RUN pip install --no-cache-dir --no-deps --require-hashes --only-binary :all: -r /requirements.txt
COPY environments/builder.py /app/builder.py
COPY environments/python /app/python
COPY deploy/images/python-build /app/bin/build
RUN python3 -m compileall -q /app
ENV PATH=/app/bin:$PATH
ENV BUILDER_HOST=0.0.0.0
ENV HOME=/tmp
USER 10001:10001
EXPOSE 8001
ENTRYPOINT ["/usr/bin/tini", "-s", "--", "python", "-P", "/app/builder.py"]
