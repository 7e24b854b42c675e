"""The Project: its members, definitions and Resources, and the Issues that wait for them."""
