"""Reading, replacing and listing saves in a store. Nothing here knows the game's classes."""
