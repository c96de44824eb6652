"""`widemargin library`."""

import os
from argparse import Namespace


def library(arguments: Namespace) -> None:
    folder = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "lib")
    if not os.path.isdir(folder):
        raise ValueError("Only the package for Linux has the libraries. Build them with 'make install-library'.")
    print(folder)
