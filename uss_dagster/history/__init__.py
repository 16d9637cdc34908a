"""Every version of every row, as slowly changing dimensions of type 2."""
