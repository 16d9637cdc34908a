"""The Dagster side: assets, resources and metadata. It holds no SQL and no rules."""
