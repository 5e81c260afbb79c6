"""`python -m headrace_cli`, by which the stack starts its own children."""

from headrace_cli.main import main

if __name__ == "__main__":
    main()
