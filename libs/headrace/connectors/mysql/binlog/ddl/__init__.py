"""Reads the statements of the log, to know each table as it was at their time."""
