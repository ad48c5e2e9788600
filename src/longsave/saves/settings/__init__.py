"""Settings that players edit: a bad value costs only that value."""
