"""What a schema's columns hold, and the keys that their values suggest."""
