"""From a caller's arguments to an engine, and from its outputs to the caller's result."""
