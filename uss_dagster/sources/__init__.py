"""Where tables come from, and how each kind of source brings them to bronze."""
