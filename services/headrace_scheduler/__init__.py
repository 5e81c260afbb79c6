"""Makes what runs match what is wanted."""
