"""`python -m twin`."""

import sys
import sysconfig

if __name__ == "__main__":
    # Python puts the current folder first, where a random.py would hide the standard library's.
    sys.path.insert(0, sysconfig.get_path("stdlib"))

    from twin.cli.main import main

    main()
