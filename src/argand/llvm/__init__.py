"""The kernel language, elementary functions in it, and the way from its text to machine code."""
