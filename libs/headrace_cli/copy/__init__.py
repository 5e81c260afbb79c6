"""`headrace copy`: one load, from two URLs to a summary, through the HTTP API alone."""
