"""Emberdeep. Everything about saving is in `saving`, and what is saved is in `world`."""
