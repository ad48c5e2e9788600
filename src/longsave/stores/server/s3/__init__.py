"""The parts of `S3Store`."""
