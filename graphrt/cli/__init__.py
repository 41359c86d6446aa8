"""The commands `graph-dump` and `graph-run`: arguments and rendering only."""
