"""What annotated images show of a system: its metrics, its calibrator and its promise."""
