"""Effects that must not happen twice: what running code asks of its host."""
