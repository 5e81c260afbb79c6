"""Authenticates, validates, stores what the user wants, and answers. Moves no data."""
