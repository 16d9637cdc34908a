"""A schema of any Trino connector, as a source."""
