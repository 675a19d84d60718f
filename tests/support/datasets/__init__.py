"""Random test datasets (`generator`), their spans and logs (`telemetry`) and their expected metrics (`oracle`)."""
