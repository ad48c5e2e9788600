"""All of the game's saving: what is in a save, how old ones are brought up to date, and what the menus need."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Gt, Interval, Len

from emberdeep.floors import new_world
from emberdeep.scene import thumbnail
from emberdeep.world import Journal, Monster, World
from longsave import (
    Conflict,
    LoadResult,
    MemoryStore,
    Migration,
    SaveError,
    SaveManager,
    Schema,
    Status,
    Store,
    convert,
    each,
    rename,
)

SLOTS = ("slot-1", "slot-2", "slot-3")


# A migration edits plain data, as it looks in world.json, so the old classes need not be kept.
def dice_for(damage: int) -> dict[str, int]:
    """One die with the same average as the fixed damage that a weapon used to do."""
    return {"count": 1, "sides": 2 * damage - 1}


def put_potions_in_pack(world: dict[str, Any]) -> None:
    """The hero used to carry only a number of potions."""
    hero = world["hero"]
    hero["pack"] += [{"$type": "Potion", "at": [0, 0]} for _ in range(hero.pop("potions"))]


# Subclasses of Entity need no listing. save-history/ has a save of each version, and `longsave check` loads them all.
WORLD = Schema(
    World,
    version=3,
    migrations=[
        Migration(1, rename("entities[*].health", "hp"), rename("entities[*].max_health", "max_hp")),
        Migration(2, each("Weapon", convert("damage", dice_for)), put_potions_in_pack),
    ],
)


@dataclass
class Summary:
    """What the load menu shows. It is stored in the metadata, so it can be read even when the world cannot."""

    hero: str
    level: int
    depth: int
    seconds_played: float
    png: bytes


@dataclass
class Copy:
    """A save that would load: a slot's own, one of its backups, or one that was kept aside under another name."""

    name: str
    backup: int | None
    summary: Summary | None
    written_at: datetime


@dataclass
class Card:
    """One slot in a menu. `status` is that of the slot's own save, and `copy` is the best that can be loaded."""

    slot: str
    status: Status
    copy: Copy | None

    @property
    def offers_backup(self) -> bool:
        return self.status is not Status.OK and self.copy is not None


class Saves:
    """The game in progress, and its slots. A load replaces `world.value`, so nothing else holds on to a world."""

    def __init__(self, store: Path | Store, autosave_seconds: float = 60) -> None:
        self.manager = SaveManager(store)
        self.world = self.manager.track("world", WORLD, default=new_world)
        # Saves from before the journal existed get an empty one.
        self.journal = self.manager.track("journal", Journal)
        self.manager.register_menu(Summary, self._summary)
        # The game calls `autosave.tick()` each frame, which now and then writes the oldest of auto-1 to auto-3.
        self.autosave = self.manager.autosave("auto", every=autosave_seconds, keep=3)
        self._loaded: LoadResult | None = None

    def new_game(self, name: str, seed: int | None) -> None:
        self.manager.reset()
        self._loaded = None
        self.world.value = new_world(name, seed)

    def save(self, card: Card) -> None:
        """A save that cannot be read is replaced only by force, and even then it is moved aside, not deleted."""
        try:
            self.manager.save(card.slot, force=card.status not in (Status.OK, Status.NOT_FOUND))
        except Conflict:  # Another window or a sync wrote the slot, and the player has seen its card and agreed.
            self.manager.save(card.slot, force=True)

    def load(self, copy: Copy) -> LoadResult:
        """If this fails, the game in progress is as it was."""
        if result := self.manager.try_load(copy.name, backup=copy.backup):
            self._loaded = result
        return result

    def resume(self) -> bool:
        """Continue. If the save has gone bad since its card was made, the load menu will say why."""
        try:
            self._loaded = self.manager.resume()
        except SaveError:
            return False
        return self._loaded.ok

    def pulled_into_play(self, pulled: Sequence[str]) -> Card | None:
        """The furthest of these saves that belongs to the game in play, unless it is the one that was loaded.

        Autosaves take turns, so the other device's progress may be in any slot. `save_id` names the playthrough.
        """
        if self._loaded is None or (loaded := self._loaded.info) is None:
            return None
        arrived = [
            (line.menu.seconds_played, line.slot, line.info)
            for line in self.manager.overview()
            if line.slot in pulled and line.info and line.menu
            if line.info.save_id == loaded.save_id or line.slot == self._loaded.slot
        ]
        _, slot, info = max(arrived, default=(0, "", loaded))
        return None if info == loaded else self.card(slot)

    def latest(self) -> Card | None:
        """What Continue loads."""
        slot = self.manager.latest()
        return None if slot is None else self.card(slot)

    def card(self, slot: str) -> Card:
        """`validate` tries a whole load and changes nothing. For big saves, `overview` reads only the metadata."""
        result = self.manager.validate(slot)
        if result.status in (Status.OK, Status.NOT_FOUND):
            return Card(slot, result.status, self._copy(slot, None, result))
        # When a newer release migrates a save, it keeps the old one aside. That is the one this release can read.
        # A replaced save is another hero's, or a path that the player turned back from.
        kept = [name for name in self.manager.kept(slot) if not name.endswith("replaced")]
        earlier = [(slot, n) for n in self.manager.backups(slot)] + [(name, None) for name in kept]
        copies = [self._copy(name, n, self.manager.validate(name, backup=n)) for name, n in earlier]
        return Card(slot, result.status, max(filter(None, copies), key=lambda copy: copy.written_at, default=None))

    def _copy(self, name: str, backup: int | None, result: LoadResult) -> Copy | None:
        if not result.ok or result.info is None:
            return None
        return Copy(name, backup, self.manager.read_menu(name, backup=backup), result.info.written_at)

    def _summary(self) -> Summary:
        world, seconds = self.world.value, self.journal.value.seconds_played
        return Summary(world.hero.name, world.hero.level, world.depth, seconds, thumbnail(world))


@dataclass
class Settings:
    """Players may edit these by hand. A value out of bounds is refused, with its name."""

    hero_name: Annotated[str, Len(1, 12)] = "Rook"
    autosave_seconds: Annotated[float, Gt(0)] = 60
    brightness: Annotated[int, Interval(ge=1, le=5)] = 3
    show_map: bool = True


class SettingsFile:
    """A second manager, as settings belong to no slot. `editable` means that an edit by hand is not damage."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "settings" / "settings.json"
        self._manager = SaveManager(folder, editable=True, backups=0)
        self._cell = self._manager.track("settings", Settings)
        self.problem: str | None = None

    @property
    def value(self) -> Settings:
        return self._cell.value

    def load(self) -> None:
        """A mistake costs only its own setting. The file is left for the player to mend."""
        result = self._manager.try_load("settings")
        self.problem = next(iter(result.warnings), None) if result.error is None else result.message
        if result.status in (Status.NOT_FOUND, Status.MISSING_PROVIDER_FILE):
            self.save()  # So that there is a file to edit, even if the player deleted it.

    def save(self) -> None:
        self._manager.save("settings", force=self.problem is not None)
        self.problem = None


def app() -> SaveManager[str]:
    """The manager that `longsave freeze` and `longsave check` look at, with a game under way to freeze."""
    saves = Saves(MemoryStore())
    saves.new_game("Rook", seed=1)
    world = saves.world.value
    for monster in world.entities:
        if isinstance(monster, Monster):
            monster.target = world.hero  # So that the frozen save shows the check that this is only a link.
    return saves.manager
