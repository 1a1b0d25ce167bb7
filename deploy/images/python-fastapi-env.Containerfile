# The FastAPI-style runtime. Its packages are built by python-builder.
FROM python:3.13-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends tini \
 && rm -rf /var/lib/apt/lists/*
RUN python -m compileall -q -x '/(site-packages|test|idlelib|turtledemo)/' /usr/local/lib/python3.13
COPY requirements/images/python-fastapi-env.txt /requirements.txt
RUN pip install --no-cache-dir --no-deps --require-hashes --only-binary :all: -r /requirements.txt
COPY environments/python /app/python
RUN python -m compileall -q /app
ENV RUNTIME_HOST=0.0.0.0
ENV HOME=/tmp
WORKDIR /app
USER 10001:10001
EXPOSE 8888
ENTRYPOINT ["/usr/bin/tini", "-s", "--", "python", "/app/python/fastapi_server.py"]
