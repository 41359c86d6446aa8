"""The front end of speech models, and loops over text."""
