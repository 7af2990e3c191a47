"""What can be known of one graph without running it."""
