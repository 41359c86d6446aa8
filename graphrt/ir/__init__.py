"""The in-memory form of a graph, and the registry of op types."""
