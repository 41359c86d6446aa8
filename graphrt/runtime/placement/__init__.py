"""Decides which device runs each node, and adds the copies between them."""
