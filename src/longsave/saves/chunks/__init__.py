"""`track_chunks`: a mapping that loads what is visited, and saves what has changed."""
