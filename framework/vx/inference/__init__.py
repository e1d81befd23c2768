"""From pixels to features to an answer, and the models and hardware that do it."""
