"""What a page draws and plots, as plain data."""
