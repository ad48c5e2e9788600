"""A type with its version, and the migrations that lead to it."""
