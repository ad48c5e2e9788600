"""The commands, one to a file, except for those that come in pairs."""
