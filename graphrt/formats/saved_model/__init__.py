"""What a SavedModel or a .meta file says beside its graph."""
