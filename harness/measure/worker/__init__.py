"""What runs in a worker. Most of it imports TVM."""
