"""`python -m twin`."""

import os
import sys

if __name__ == "__main__":
    # Python puts the current folder first, where a random.py would hide the standard library's.
    sys.path.sort(key=lambda folder: folder == os.getcwd())  # noqa: PTH109

    from twin.cli.main import main

    main()
