"""Scene graphs on disk. A format is one module here, and one line in a table of `reading`."""
