"""Frozen dataclasses, the key graph and its paths. Nothing here does I/O."""
