"""Matrix products, attention, and the epilogues that they and convolutions apply."""
