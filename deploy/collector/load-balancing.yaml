# otelcol-contrib in front of several receivers. The spans and logs of a trace go to one receiver, whose verifiers then
# see all of it. A span that a retry takes to a second receiver still counts once in a report over their exports.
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
  load_balancing:
    routing_key: traceID # Without it, logs are routed by service.
    resolver: &resolver
      dns:
        hostname: ${env:OUTCOMEGATE_RECEIVERS:-outcomegate-headless}
        port: "4317"
    protocol: &protocol
      otlp:
        headers:
          authorization: Bearer ${env:INGEST_TOKEN}
        compression: gzip
        timeout: 30s
        tls:
          insecure: true
        # A per-receiver queue would be in memory and lost on restart. Failed requests return to the queue on disk.
        sending_queue:
          enabled: false
        retry_on_failure:
          enabled: false
    timeout: 120s
    sending_queue: &sending_queue
      enabled: true
      storage: file_storage
      queue_size: 100000
    retry_on_failure: &retry_on_failure
      enabled: true
      max_elapsed_time: 0s # Retry indefinitely.
  # A metrics pipeline rejects traceID, and routing by service drops a resource that has no service.name.
  load_balancing/metrics:
    routing_key: resource
    resolver: *resolver
    protocol: *protocol
    timeout: 120s
    sending_queue: *sending_queue
    retry_on_failure: *retry_on_failure

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [load_balancing]
    logs:
      receivers: [otlp]
      exporters: [load_balancing]
    metrics:
      receivers: [otlp]
      exporters: [load_balancing/metrics]
