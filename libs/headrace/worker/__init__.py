"""What the reader and the writer share: a parent that holds leases, and child processes that run tasks."""
