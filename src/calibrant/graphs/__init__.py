"""Scene graphs. Containers, files and evaluation need no torch."""
