"""The game's state in slots. `SaveManager` is a facade over the other modules here."""
