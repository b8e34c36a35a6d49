"""From a program to kernels over buffers: fusion, layout and memory, given a back end's heavy steps."""
