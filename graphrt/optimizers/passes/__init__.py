"""The built-in portable passes, one to a module."""
