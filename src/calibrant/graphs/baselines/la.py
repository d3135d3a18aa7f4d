"""Logit adjustment (Menon et al. 2021) at test time, with Structured Sparse R-CNN's τ = 0.3."""

from calibrant.graphs.decisions.adjustments import LogitAdjustment
from calibrant.graphs.learning.study import Method

METHOD = Method(adjust=lambda study, networks: LogitAdjustment(study.counts.predicate_counts))
