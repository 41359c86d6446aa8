"""Sessions: from a graph and a set of fetches to a running plan."""
