"""`headrace watch`: shows the public events."""
