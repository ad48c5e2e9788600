"""All that a save may name: the classes, functions and content that the game has listed."""
