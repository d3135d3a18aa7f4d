"""The loop for scene graphs."""
