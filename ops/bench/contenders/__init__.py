"""The engines that are compared. Each runs the same two flows, in a process of its own."""
