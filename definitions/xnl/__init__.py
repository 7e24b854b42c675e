"""XNL text to a syntax tree. Nothing here knows what a flow is."""
