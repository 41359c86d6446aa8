"""The front end of speech models."""
