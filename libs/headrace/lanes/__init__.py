"""Ordered, bounded flows of frames from one task to another, on JetStream."""
