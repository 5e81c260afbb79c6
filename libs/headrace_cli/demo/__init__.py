"""`headrace demo`: a generated shop goes from a real MySQL to a real PostgreSQL, and is checked."""
