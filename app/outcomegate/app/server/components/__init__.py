"""The server's components other than the OTLP receivers. `registry` lists them."""
