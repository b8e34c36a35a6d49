"""`python -m argand`."""

from argand.cli.app import main

if __name__ == "__main__":
    main()
