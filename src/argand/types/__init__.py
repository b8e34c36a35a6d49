"""What every package shares: dtypes, dimensions, value specs, limits, errors, and a few small tools."""
