"""Inf (Biswas and Ji 2023): relabel pairs by p(r) · P(r | s, o) / P(r), and keep their ranks.

Its source also revises object labels outside PredCls, and can add counts from similar triplets.
Neither is done here.
"""

from calibrant.graphs.decisions.adjustments import WithinTripletInference
from calibrant.graphs.learning.study import Method

METHOD = Method(adjust=lambda study, networks: WithinTripletInference(study.counts))
