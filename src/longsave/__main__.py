"""`python -m longsave`."""

from longsave.cli import main

if __name__ == "__main__":
    main(prog_name="longsave")
