"""The API: sessions, options, values and streams."""
