"""The vocabulary that every package shares: dtypes, dimensions, value specs, limits and errors."""
