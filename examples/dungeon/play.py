"""Emberdeep: a small dungeon game that keeps its saves with longsave."""

import argparse
import os
from pathlib import Path

from emberdeep.game import Game

from longsave import SaveError, Store, user_dir
from longsave.stores.http import HttpStore


def remote_at(place: str) -> Path | Store:
    if "://" not in place:
        return Path(place)
    if not (token := os.environ.get("LONGSAVE_TOKEN")):
        raise argparse.ArgumentTypeError("a URL needs the player's token in LONGSAVE_TOKEN")
    try:
        return HttpStore(place, token)
    except SaveError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--folder", type=Path, default=user_dir("Emberdeep"), help="for saves and settings (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, help="makes every new game the same dungeon")
    parser.add_argument(
        "--sync", type=remote_at, metavar="FOLDER_OR_URL", help="shares saves with other devices through this place"
    )
    options = parser.parse_args()
    Game(options.folder, options.seed, options.sync).run()


if __name__ == "__main__":
    main()
