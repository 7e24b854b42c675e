"""One folder for each kind of actor, and the host that serves them all."""
