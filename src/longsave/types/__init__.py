"""What each annotation allows, and a codec for each class of values."""
