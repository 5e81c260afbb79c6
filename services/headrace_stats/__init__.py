"""Turns reports into history, logs and the public subjects."""
