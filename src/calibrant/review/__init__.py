"""The queue's database, spot checks, the live promise, and updating a model from verdicts."""
