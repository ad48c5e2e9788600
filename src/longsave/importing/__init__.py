"""Reading the files that a game wrote before it used longsave: pickles, and JSON of its own making."""
