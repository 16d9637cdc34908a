"""Where the files lie, and the manifests that say which of them are published."""
