"""The run: one execution of a flow."""
