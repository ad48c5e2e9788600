"""The parts of `PostgresStore`."""
