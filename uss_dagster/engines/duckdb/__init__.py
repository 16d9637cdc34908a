"""Embedded DuckDB: the default engine, and the converter that sources use."""
