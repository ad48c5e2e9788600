"""Bringing two stores up to date with each other, by ancestry."""
