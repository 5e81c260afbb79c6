"""Headrace against its peers, on real servers. Run with `./dev bench`."""
