"""The server of `outcomegate serve`: the OTLP receivers, the HTTP routes and the background tasks."""
