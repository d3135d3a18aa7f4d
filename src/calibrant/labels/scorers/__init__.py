"""First stages: ways from rows to the log-odds of labels."""

from calibrant.labels.scorers.interface import LogOdds, Rows, Scorer, for_every_label, to_logits

__all__ = ["LogOdds", "Rows", "Scorer", "for_every_label", "to_logits"]
