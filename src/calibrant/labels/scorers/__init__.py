"""First stages: ways from rows to the log-odds of labels."""
