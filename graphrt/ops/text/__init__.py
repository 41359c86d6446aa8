"""Ops on strings, and the parsing of records."""
