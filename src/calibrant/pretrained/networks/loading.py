"""What all kinds of network share: loading, fingerprints, and running frozen."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers.utils import logging

from calibrant.pretrained.devices import best_device, has_bfloat16
from calibrant.pretrained.sources import Source

# Checkpoints often lack these, and no output that we use depends on them.
_UNUSED = ("pooler", "mask_token", "num_batches_tracked")
# What changes a network's output and shows in no weight.
_SETTINGS = ("num_attention_heads", "hidden_act", "layer_norm_eps")


def load_part(kind: Any, source: Source, **options: Any) -> Any:
    """Call a transformers class's `from_pretrained`, quietly. It never runs a network's code."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    if source.revision:
        options |= {"revision": source.revision, "local_files_only": source.complete}
    try:
        place = source.name if source.revision else source.folder
        return kind.from_pretrained(place, trust_remote_code=False, **options)
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_weights(kind: Any, source: Source, **options: Any) -> Any:
    """Return a network in float32, however it was saved. No weight of it is left to chance."""
    with torch.random.fork_rng([]):
        network, report = load_part(
            kind, source, dtype=torch.float32, output_loading_info=True, **options
        )
    missing = set(report["missing_keys"])
    if needed := sorted(key for key in missing if not any(part in key for part in _UNUSED)):
        raise ValueError(f"its files lack {len(needed):,} of its weights, such as {needed[0]}")
    for name, weights in network.named_parameters():
        if name in missing:
            nn.init.zeros_(weights)
    return network


def fingerprint(network: nn.Module, *settings: object, also: object = None) -> str:
    """Return a digest of all that decides a network's output, wherever its files lie.

    The first 16 digits, of the parameters and `settings`, are what format 1 stored.
    """
    statistics = (values for name, values in network.named_buffers() if ".running_" in f".{name}")
    config = getattr(network, "config", None)
    rest = [getattr(config, name, None) for name in _SETTINGS], also
    return _digest(network.parameters(), settings)[:16] + _digest(statistics, rest)[:8]


def _digest(tensors: Iterable[Tensor], settings: object) -> str:
    # By value alone, since libraries rename and reorder layers between their versions.
    arrays = (tensor.detach().float().cpu().contiguous().numpy() for tensor in tensors)
    parts = sorted(hashlib.sha256(array.data).digest() for array in arrays)
    return hashlib.sha256(repr(settings).encode() + b"".join(parts)).hexdigest()


class Frozen:
    """A network on the best device, which only predicts. Take its fingerprint first."""

    def __init__(self, network: Any, full_precision: bool) -> None:
        self.device = best_device()
        self.network = network.eval().requires_grad_(False).to(self.device)
        self.in_bfloat16 = not full_precision and has_bfloat16(self.device)
        if self.in_bfloat16:
            # Autocast would do this at every call. Sums and norms stay in float32.
            for layer in network.modules():
                if isinstance(layer, nn.Linear):
                    layer.bfloat16()

    @contextmanager
    def running(self) -> Iterator[Any]:
        kind = "cuda" if self.device.type == "cuda" else "cpu"
        with torch.inference_mode(), torch.autocast(kind, torch.bfloat16, self.in_bfloat16):
            yield self.network
