"""Small parts of a schema that keep its keys whole, and the way back into PostgreSQL."""
