# Compiled, with no types of its own.
