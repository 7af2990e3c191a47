"""Step 5: turns a witness into a culprit and an input that a person can read."""
