"""From photos to what graphs need of them: feature maps and detected objects."""
