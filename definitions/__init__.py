"""XNL, checked definitions, and the vocabulary that the other layers share."""
