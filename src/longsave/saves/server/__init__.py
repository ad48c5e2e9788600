"""What game servers need beside `read` and `write`."""
