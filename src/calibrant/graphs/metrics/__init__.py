"""Match predicted triplets with annotated ones, and measure recall and calibration."""
