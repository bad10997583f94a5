"""`python -m spanbox`."""

from spanbox.cli import main

if __name__ == "__main__":
    main()
