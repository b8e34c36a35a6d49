"""What compiled programs run on: workspaces, memory and the thread pool."""
