"""The worlds of chunks in a save: reading them, and mending them from other copies."""
