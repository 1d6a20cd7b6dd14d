"""`python -m alveus` is the command."""

from alveus.cli.main import main

if __name__ == "__main__":
    main()
