"""From a graph to a program, and from a program to the kernels of a CPU."""
