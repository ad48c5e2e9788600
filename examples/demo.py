"""One save, through an update, a damaged file and a rolled-back patch, on real files: `python dev.py demo`."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import fill, indent
from typing import Annotated

from annotated_types import Ge

from longsave import Migration, SaveError, SaveManager, Schema, convert, rename


@dataclass
class PlayerOf10:
    """The player, as version 1.0 of the game declared it."""

    name: str = "Rook"
    xp: int = 0
    gold: int = 0


@dataclass
class Player:
    """Version 1.1 renames `xp`, counts money in coppers, and adds a bag."""

    name: str = "Rook"
    experience: int = 0
    coppers: Annotated[int, Ge(0)] = 0
    bag: list[str] = field(default_factory=list)


PLAYER = Schema(
    Player,
    version=2,
    migrations=[
        Migration(1, rename("xp", "experience"), rename("gold", "coppers"), convert("coppers", lambda gold: gold * 100))
    ],
)


def say(text: object) -> None:
    print(fill(str(text), width=100, initial_indent="   ", subsequent_indent="     "))


def start_game(folder, schema):
    saves = SaveManager(folder, on_warning=lambda warning: say(f"warning: {warning}"))
    return saves, saves.track("player", schema)


def save_in_the_first_release(folder):
    print("1. Version 1.0 saves.")
    saves, player = start_game(folder, PlayerOf10)
    player.value.xp, player.value.gold = 120, 7
    saves.save("slot-1")
    say("slot-1/player.json:")
    print(indent((folder / "slot-1/player.json").read_text(encoding="utf-8").strip(), "     "))


def load_after_the_update(folder):
    print("\n2. Version 1.1 loads that save through a migration, and play goes on.")
    saves, player = start_game(folder, PLAYER)
    say(f"migrated: {saves.load('slot-1').migrated}")
    say(player.value)
    for found in ("lantern", "rope"):
        player.value.bag.append(found)
        saves.save("slot-1")
        say(f"found a {found}, and saved")
    say(f"the save from before the migration is kept as {saves.kept('slot-1')[0]}")

    print("\n3. A bug makes the money negative. The save is refused, and the slot stays as it was.")
    player.value.coppers -= 1000
    try:
        saves.save("slot-1")
    except SaveError as error:
        say(f"{error.status.name}: {error}")


def come_back_from_damage(folder):
    print("\n4. One bit flips on disk: 700 coppers now read as 600.")
    file = folder / "slot-1/player.json"
    file.write_bytes(file.read_bytes().replace(b"700", b"600"))
    saves, player = start_game(folder, PLAYER)
    result = saves.try_load("slot-1")
    say(f"{result.status.name}: {result.message}")

    print("\n5. The game comes back from a backup.")
    result = saves.load("slot-1", fallback=True)
    say(f"from backup {result.backup}: {player.value}")
    saves.save("slot-1")
    say(f"saved again; the damaged save is kept as {saves.kept('slot-1')[0]}")


def roll_back_the_update(folder):
    print("\n6. The player rolls back to version 1.0, which will not overwrite the newer save.")
    saves, _ = start_game(folder, PlayerOf10)
    try:
        saves.save("slot-1")
    except SaveError as error:
        say(f"{error.status.name}: {error}")


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        save_in_the_first_release(folder)
        load_after_the_update(folder)
        come_back_from_damage(folder)
        roll_back_the_update(folder)
        print("\nThe saves in the folder:")
        for file in sorted(folder.rglob("player.json")):
            say(file.parent.relative_to(folder).as_posix())


if __name__ == "__main__":
    main()
