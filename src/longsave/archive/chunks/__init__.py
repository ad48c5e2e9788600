"""A world of chunks, free of the game's classes: its index, its pins, and copying it between stores."""
