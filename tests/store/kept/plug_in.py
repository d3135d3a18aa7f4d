"""A user's own method, written as the first release's manual says."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from calibrant.labels.baselines.base import Baseline
from calibrant.store import storable


@storable("kept-commonest")
@dataclass(eq=False, repr=False, kw_only=True)
class Commonest(Baseline):
    gives_probability = False

    def _learn(self, X, Y):
        self.shares_ = Y.mean(axis=0)

    def _decode(self, X):
        chosen = np.tile(self.shares_ == self.shares_.max(), (X.shape[0], 1))
        return sparse.csr_array(chosen.astype(np.int8)), X.sum(axis=1)
