"""The game imports none of its modules until it needs them."""
