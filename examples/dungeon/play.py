"""Emberdeep: a small dungeon game that keeps its saves with longsave."""

import argparse
from pathlib import Path

from emberdeep.game import Game

from longsave import user_dir


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--folder", type=Path, default=user_dir("Emberdeep"), help="for saves and settings (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, help="makes every new game the same dungeon")
    options = parser.parse_args()
    Game(options.folder, options.seed).run()


if __name__ == "__main__":
    main()
