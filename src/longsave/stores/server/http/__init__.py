"""The parts of `HttpStore`, and the messages that it shares with the service."""
