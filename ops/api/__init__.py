"""The operations that every front end shares, and the ways a client reaches them."""
