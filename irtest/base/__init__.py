"""What any program needs. Nothing here knows of graphs, or imports NumPy."""
