"""One file for each step. A released step never changes."""
