"""Label sets and scene graphs with confidences that people can act on."""

from calibrant.errors import CalibrantError
from calibrant.loading import load

__all__ = ["CalibrantError", "load"]
