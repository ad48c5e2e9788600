"""Class-free data: what passes between the game's objects and a format's bytes."""
