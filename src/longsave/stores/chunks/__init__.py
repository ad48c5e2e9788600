"""Keeping the chunks of huge worlds, which many saves share."""
