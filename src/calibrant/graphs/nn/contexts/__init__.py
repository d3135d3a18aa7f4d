"""The context models, one to a file. `graphs/models.py` gives them their names."""
