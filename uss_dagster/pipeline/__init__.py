"""A run from source to bridge, and the project that it runs in. Nothing here knows Dagster."""
