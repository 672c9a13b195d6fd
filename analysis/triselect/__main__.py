import sys

from triselect.command import main

if __name__ == "__main__":
    sys.exit(main())
