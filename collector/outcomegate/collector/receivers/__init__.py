"""The OTLP transports. Each validates a request and passes it to the pipeline."""
