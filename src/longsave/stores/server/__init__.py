"""The parts of the stores that are behind a network."""
