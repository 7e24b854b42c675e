"""The outside world: one Protocol a module, with its adapters in the folder beside it."""
