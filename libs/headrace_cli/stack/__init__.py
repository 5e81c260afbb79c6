"""The embedded stack: PostgreSQL, NATS and the five services, kept in one folder."""
