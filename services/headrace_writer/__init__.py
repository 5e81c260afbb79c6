"""Commits frames to a target."""
