"""Real servers on this machine, for the tests, the benchmark and the chaos command to start and break."""
