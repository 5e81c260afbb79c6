"""The `headrace` command, its HTTP client and the embedded stack."""
