"""From a graph, fetches and feeds to one flat array of steps, for the host and every device."""
