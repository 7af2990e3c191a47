"""Step 3: judges one trial. Is the gap rounding, or a fault?"""
