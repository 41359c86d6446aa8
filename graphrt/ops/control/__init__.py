"""Sources, loops, branches and calls; their lists and optionals; transfers between tasks."""
