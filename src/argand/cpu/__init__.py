"""The CPU back end: the kernel language, kernel generators, threads and the code cache."""
