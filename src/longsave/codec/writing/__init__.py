"""From values to columns."""
