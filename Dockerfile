FROM python:3.13-slim-trixie AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/doorserver \
    && /opt/doorserver/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres]"

FROM python:3.13-slim-trixie
# For hosted doors. A board with none can build with --build-arg DOOR_PACKAGES=bubblewrap.
ARG DOOR_PACKAGES="7zip bubblewrap dosbox dosbox-x"
# hadolint ignore=DL3008,SC2086
RUN apt-get update \
    && apt-get install -y --no-install-recommends $DOOR_PACKAGES \
    && rm -rf /var/lib/apt/lists/*
# A fixed id, so that the volume still belongs to this user after a rebuild.
RUN useradd --uid 10023 --user-group --no-create-home --home-dir /data doorserver \
    && install --directory --owner doorserver --group doorserver --mode 700 /data
COPY --from=build /opt/doorserver /opt/doorserver
# The settings still determine which listeners are enabled, and `-p` which ports are published.
ENV PATH=/opt/doorserver/bin:$PATH \
    DOORSERVER_DATA_DIR=/data \
    DOORSERVER_DEFAULT_HOST=0.0.0.0
USER 10023:10023
WORKDIR /data
VOLUME /data
EXPOSE 2323 8023 9992 2222 5513 5514
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s \
    CMD ["python", "-c", "import http.client as h, sys; c = h.HTTPConnection('127.0.0.1', 8023, timeout=8); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
# Exec form, so that the server receives SIGTERM from `docker stop` and notifies its callers.
STOPSIGNAL SIGTERM
ENTRYPOINT ["doorserver"]
CMD ["serve"]
