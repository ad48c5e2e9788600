"""longsave."""
