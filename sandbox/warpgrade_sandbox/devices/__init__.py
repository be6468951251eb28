"""Where a launch runs: on the simulator, or on a GPU."""
