"""Scene graphs in memory: containers, data sets, boxes, checks and training counts."""
