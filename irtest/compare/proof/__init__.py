"""Step 1: matches the two models, and proves what is only a respelling."""
