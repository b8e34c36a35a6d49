"""The command `argand`. Each of its commands is a module with one function, listed in `app`."""
