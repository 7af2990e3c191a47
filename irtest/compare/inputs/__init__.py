"""Step 2: chooses valid inputs that are likely to tell the graphs apart."""
