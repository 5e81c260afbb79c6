# One image for the five services. Build it from the repository's root.

FROM python:3.11-trixie AS build
# The heavy connectors, of delta, iceberg, kafka, protobuf and snowflake.
ARG EXTRAS=kafka,protobuf
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /opt/build
COPY requirements.txt ./
RUN python -m venv tools && tools/bin/pip install --constraint requirements.txt cython setuptools
COPY pyproject.toml setup.py README.md LICENSE ./
COPY libs libs
COPY services services
RUN tools/bin/pip wheel --no-deps --no-build-isolation --wheel-dir dist .
RUN python -m venv --without-pip /opt/headrace \
    && tools/bin/pip --python /opt/headrace/bin/python install --constraint requirements.txt \
        "$(ls dist/*.whl)[$EXTRAS]"
# py-rattler only installs the servers of the embedded stack.
RUN tools/bin/pip --python /opt/headrace/bin/python uninstall --yes py-rattler \
    && rm -r /opt/headrace/lib/python3*/site-packages/pyarrow/include \
        /opt/headrace/lib/python3*/site-packages/pyarrow/tests \
    && mkdir -p /var/lib/headrace/files

FROM python:3.11-slim-trixie
COPY --from=build /opt/headrace /opt/headrace
COPY --from=build --chown=65534:65534 /var/lib/headrace /var/lib/headrace
COPY deploy/healthcheck.py /opt/headrace/healthcheck.py
ENV PATH=/opt/headrace/bin:$PATH \
    HOME=/var/lib/headrace \
    HEADRACE_HOST=0.0.0.0 \
    HEADRACE_LOG_FORMAT=json \
    HEADRACE_MONITOR_PORT=9464
WORKDIR /var/lib/headrace
USER 65534:65534
EXPOSE 8000 9464
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s CMD ["python", "/opt/headrace/healthcheck.py"]
ENTRYPOINT ["headrace"]
CMD ["--help"]
