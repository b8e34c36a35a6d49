"""Models that remember: state that goes from one call to the next, and its stored form."""
