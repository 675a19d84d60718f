"""The DuckDB store: its file, format, connections and compaction."""
