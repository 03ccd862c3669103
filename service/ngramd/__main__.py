"""`python -m ngramd` is the `ngramd` command."""

from ngramd.cli import main

if __name__ == "__main__":
    main(prog_name="ngramd")
