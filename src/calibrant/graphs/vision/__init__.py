"""Photos, their feature maps, and detectors. Only the modules that run a network import torch."""
