"""Teach a detection head the boxes and classes of the training photos."""
