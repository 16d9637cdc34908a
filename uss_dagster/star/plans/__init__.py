"""Planners. A model goes in and SQLGlot expressions come out; every engine runs the same plan."""
