"""From a network's probabilities to chosen triplets, their confidences and decisions."""

from calibrant.graphs.decisions.decider import Decider

__all__ = ["Decider"]
