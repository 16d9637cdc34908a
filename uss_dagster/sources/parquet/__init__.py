"""Parquet files that someone else wrote."""
