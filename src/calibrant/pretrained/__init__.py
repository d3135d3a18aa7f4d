"""Pretrained networks: each is a name, a fingerprint, and batches in and arrays out.

Only `devices`, `networks` and `tuning` import torch, so a job that the cache can answer never
waits for it.
"""
