"""XNL text to the same text, laid out in one style."""
