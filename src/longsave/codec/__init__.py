"""Whole values to class-free data and back."""
