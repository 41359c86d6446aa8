"""graphrt's own file of a compiled model; docs/files.md has the format."""
