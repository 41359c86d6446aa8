"""Fused elementwise groups, interpreted over strips of vectors."""
