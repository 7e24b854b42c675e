"""Wiring, and what people touch: the client, the commands, the server and the benchmarks."""
