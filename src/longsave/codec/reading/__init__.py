"""From class-free data to values."""
