"""The Facts that are not the runtime's own: an actor for each type keeps them, each once and in order."""
