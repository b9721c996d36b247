"""`python eval.py --help` lists the flags, which are those of `lara-jax eval`."""

import sys

from lara_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
