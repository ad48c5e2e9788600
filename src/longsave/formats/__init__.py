"""Class-free data to bytes, and back."""
