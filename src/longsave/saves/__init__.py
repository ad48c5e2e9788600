"""The game's state in slots. `SaveManager` joins `state`, which knows the providers, to `slots`, which doesn't."""
