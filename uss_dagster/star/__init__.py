"""Silver tables and the bridge: their plans, their checks and their build."""
