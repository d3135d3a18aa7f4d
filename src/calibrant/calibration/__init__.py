"""Measure and repair confidences, and turn them into decisions. Arrays only."""
