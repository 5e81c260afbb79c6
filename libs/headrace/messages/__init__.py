"""What the services say to one another and keep in the store."""
