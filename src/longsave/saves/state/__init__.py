"""Between the game's providers and the class-free content of a save. Nothing here touches a store."""
