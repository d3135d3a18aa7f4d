"""The loop for label sets."""
