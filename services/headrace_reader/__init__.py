"""Turns a source into frames."""
