"""`python train.py --help` lists the flags, which are those of `lara-jax train`."""

import sys

from lara_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
