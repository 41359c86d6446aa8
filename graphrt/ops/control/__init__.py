"""Sources, loops, branches and calls; the lists and optionals that they carry; transfers between tasks."""
