"""Step 4: decides which parts are tried on which inputs, and what that earns."""
