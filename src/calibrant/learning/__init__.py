"""What the training loops of both halves share. Predicting never imports it."""
