"""Making data that an old release could have written, and giving it to the real loader."""
