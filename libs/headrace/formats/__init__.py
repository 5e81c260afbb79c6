"""Rows in Arrow, and as text."""
