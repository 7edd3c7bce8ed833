"""Lets `python -m tfcompkit` stand for the `tfcompkit` command."""

import sys

from tfcompkit.cli import main

if __name__ == "__main__":
    sys.exit(main())
