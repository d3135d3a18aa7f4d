"""Seeded generators of synthetic data, and checksummed downloads of public data."""
