"""Finding, reading and replacing saves without the game's code."""
