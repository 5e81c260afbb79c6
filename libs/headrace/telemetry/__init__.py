"""Traces, metrics, logs and health. The libraries for them are imported only where they are on."""
