"""Fine-tune an encoder on texts with 0/1 targets. Predicting never imports this."""
