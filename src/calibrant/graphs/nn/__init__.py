"""Networks, heads and losses for scene graphs. They work on tensors and touch no files.

`HypersphericalClassifier` and `COCLoss` also fit any other PyTorch model.
"""

from calibrant.errors import needs_extra

with needs_extra("graphs"):
    from calibrant.graphs.nn.coc import COCLoss
    from calibrant.graphs.nn.heads import HypersphericalClassifier

__all__ = ["COCLoss", "HypersphericalClassifier"]
