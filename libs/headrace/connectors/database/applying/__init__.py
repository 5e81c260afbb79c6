"""Applies a log's changes to a database in sets, with the result of applying them one by one."""
