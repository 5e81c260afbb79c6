"""`headrace sync`: a copy that goes on to follow its source. Most of the work is that of `copy`."""
