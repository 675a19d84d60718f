"""The ingest pipeline: queues, decodes, deduplicates and commits requests."""
