# Build from the root of a checkout: docker build --file deploy/docker/Dockerfile --tag outcomegate .
FROM python:3.14-slim

# "ray" makes an image for the nodes of a Ray cluster.
ARG EXTRAS=""
RUN --mount=type=bind,target=/src \
    pip install --no-cache-dir --constraint /src/constraints.txt "/src${EXTRAS:+[$EXTRAS]}"
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/outcomegate outcomegate \
    && install --directory --owner 10001 --group 10001 --mode 700 /var/lib/outcomegate

USER 10001:10001
WORKDIR /var/lib/outcomegate
VOLUME /var/lib/outcomegate
ENV OUTCOMEGATE_DB=/var/lib/outcomegate/outcomegate.duckdb
EXPOSE 4317 4318
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:4318/healthz', trust_env=False).raise_for_status()"]
ENTRYPOINT ["outcomegate"]
CMD ["serve", "--host", "0.0.0.0"]
