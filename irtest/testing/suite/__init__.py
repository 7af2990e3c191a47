"""Suite files: how they are read, and how each of their items runs in a child process."""
