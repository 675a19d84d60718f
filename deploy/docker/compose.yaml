name: outcomegate

services:
  outcomegate:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    restart: unless-stopped
    environment:
      OUTCOMEGATE_CONFIG: /etc/outcomegate/outcomegate.toml
      OUTCOMEGATE_TOKEN: ${OUTCOMEGATE_TOKEN:?the admin token}
      INGEST_TOKEN: ${INGEST_TOKEN:?the token that agents send telemetry with}
      READ_TOKEN: ${READ_TOKEN:?the token that Prometheus scrapes with}
      REPORT_WEBHOOK: ${REPORT_WEBHOOK:-}
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    volumes:
      - store:/var/lib/outcomegate
      # The directory, because a mounted file keeps its old content when an editor replaces it.
      - ..:/etc/outcomegate:ro
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 2m

volumes:
  store:
