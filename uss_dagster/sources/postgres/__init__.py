"""PostgreSQL as a source: psycopg2 copies the rows out, and DuckDB turns them into Parquet."""
