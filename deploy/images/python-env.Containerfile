# The Python runtime. Keep its Python the same as the builder's, for compiled packages.
FROM python:3.13-slim
RUN --mount=source=requirements/run.txt,target=/run.txt \
    --mount=source=environments/python/requirements.txt,target=/runtime.txt \
    sed -n 's/ *\\$//; /==/p' /run.txt > /tmp/pins.txt \
 && pip install --no-cache-dir --constraint /tmp/pins.txt --requirement /runtime.txt \
 && python -m compileall -q -x 'site-packages|test' /usr/local/lib/python3.*
COPY environments/python /app
RUN python -m compileall -q /app
ENV RUNTIME_HOST=0.0.0.0
ENV HOME=/tmp
WORKDIR /app
USER 10001:10001
EXPOSE 8888
ENTRYPOINT ["python", "/app/server.py"]
