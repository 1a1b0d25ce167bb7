# Builds Python packages. The full base image has the compilers that source distributions need.
FROM python:3.13
RUN --mount=source=requirements/run.txt,target=/run.txt \
    sed -n 's/ *\\$//; /==/p' /run.txt > /tmp/pins.txt \
 && pip install --no-cache-dir --constraint /tmp/pins.txt packaging uv
COPY environments/builder.py /app/builder.py
COPY environments/python /app/python
COPY deploy/images/python-build /app/bin/build
ENV PATH=/app/bin:$PATH
ENV BUILDER_HOST=0.0.0.0
ENV HOME=/tmp
USER 10001:10001
EXPOSE 8001
ENTRYPOINT ["python", "-P", "/app/builder.py"]
