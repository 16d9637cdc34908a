"""Files that people drop under `landing/`, which DuckDB converts to typed tables in bronze."""
