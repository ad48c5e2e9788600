"""Other libraries' classes. A library is used only once the game has imported it."""
