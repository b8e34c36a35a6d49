"""What the generators of the CPU and the GPU share."""
