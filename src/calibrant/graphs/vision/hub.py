"""What pretrained backbones and detectors share."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from calibrant.errors import SettingError, needs_extra

with needs_extra("graphs"):
    import torch

__all__ = ["DEVICE", "fingerprint", "loading", "torch"]

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def loading(what: str, name: str, example: str) -> Iterator[None]:
    """Load a pretrained model quietly, and turn a failure into advice."""
    with needs_extra("graphs"):
        from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with needs_extra("graphs"):
            yield
    except (OSError, ValueError, RuntimeError, LookupError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise SettingError(
            f"Cannot load the {what} {name!r}: {reason} Give a name such as {example}, or a folder "
            "that holds such a model. The first use of a name needs the network."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def fingerprint(network: torch.nn.Module, *settings: object) -> str:
    """Return a digest of all that decides a network's output."""
    digest = hashlib.sha256(repr(settings).encode())
    # By value alone, since libraries rename and reorder layers between their versions.
    parts = (tensor.detach().float().cpu().numpy().tobytes() for tensor in network.parameters())
    digest.update(b"".join(sorted(hashlib.sha256(part).digest() for part in parts)))
    return digest.hexdigest()[:16]
