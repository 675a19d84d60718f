# otelcol-contrib in front of one server, with a queue on disk that survives a restart of either.
# There is no sampling, which would change every rate, and no batch processor, which acknowledges before it stores.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-localhost}:4317
        max_recv_msg_size_mib: 64 # As in Outcomegate. The defaults are 4 MiB, and 20 MiB over HTTP.
      http:
        endpoint: ${env:COLLECTOR_HOST:-localhost}:4318
        max_request_body_size: 67108864

extensions:
  file_storage:
    directory: ${env:QUEUE_DIRECTORY:-/var/lib/otelcol-contrib/queue}
    create_directory: true
    fsync: true
    compaction:
      on_start: true
      directory: ${env:QUEUE_DIRECTORY:-/var/lib/otelcol-contrib/queue}

exporters:
  otlp_http:
    endpoint: ${env:OUTCOMEGATE_URL}
    headers:
      authorization: Bearer ${env:INGEST_TOKEN}
    compression: zstd
    timeout: 60s
    sending_queue:
      enabled: true
      storage: file_storage
      queue_size: 100000
    retry_on_failure:
      enabled: true
      max_elapsed_time: 0s # Retry indefinitely.

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [otlp_http]
    logs:
      receivers: [otlp]
      exporters: [otlp_http]
    metrics:
      receivers: [otlp]
      exporters: [otlp_http]
