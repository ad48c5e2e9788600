"""The values that need no listing. Each `translate` gives the plain data for a call, or None if it is not its own."""
