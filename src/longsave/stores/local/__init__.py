"""Stores under a folder on this machine."""
