"""The command `argand`."""
