"""Typical use of the public API. It is type-checked with `mypy --strict`, and never run."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, assert_type

from annotated_types import Ge

from longsave import (
    AllowNaN,
    Binary,
    Cell,
    Converter,
    Encrypt,
    Json,
    LoadResult,
    Migration,
    Provider,
    SaveInfo,
    SaveManager,
    SaveMigration,
    Schema,
    SlotName,
    SlotOverview,
    Snapshot,
    Status,
    Transient,
    Unknown,
    Verifier,
    ZipStore,
    Zstd,
    add_default,
    durable,
    each,
    parse,
    rename,
    signing,
    to_data,
    user_dir,
)


class Money:
    def __init__(self, amount: Decimal) -> None:
        self.amount = amount


@dataclass
class Item:
    name: str


@dataclass
class Player:
    level: Annotated[int, Ge(1)] = 1
    aim: Annotated[float, AllowNaN] = 0.0
    bag: list[Item | Unknown] = field(default_factory=list)
    path: Transient[list[int]] = field(default_factory=list)


MONEY = Converter(Money, Decimal, lambda money: money.amount, Money)
PLAYER = Schema(
    Player,
    version=2,
    migrations=[Migration(1, rename("xp", "level"), each("Item", add_default("name", "rock")))],
    converters=[MONEY],
)
assert_type(MONEY, Converter[Money])
assert_type(PLAYER, Schema[Player])
assert_type(Player().path, list[int])


class Quests(Provider[list[str]]):
    key = "quests"
    schema = Schema(list[str])
    priority = 10

    def capture(self) -> list[str]:
        return []

    def restore(self, state: list[str]) -> None: ...


def on_a_laptop() -> None:
    saves = SaveManager(user_dir("My Game"), version=2, migrations=[SaveMigration(1, needs={"player": 2})])
    assert_type(saves, SaveManager[str])
    player = saves.track("player", PLAYER)
    assert_type(player, Cell[Player])
    assert_type(saves.track("bare", Player).value, Player)
    assert_type(saves.track("flags", dict[str, bool]).value, dict[str, bool])
    assert_type(saves.track("pet", Item | None, default=lambda: None).value, Item | None)
    saves.register(Quests())
    saves.register_menu(str, lambda: "The Crypt")

    result = saves.try_load("slot-1", fallback=True)
    assert_type(result, LoadResult)
    assert_type(result.status, Status)
    assert_type(saves.save("slot-1"), SaveInfo)
    assert_type(saves.save_in_background("slot-1"), Future[SaveInfo])
    assert_type(saves.autosave("auto", every=60).tick(), Future[SaveInfo] | None)
    assert_type(saves.overview(), list[SlotOverview])
    assert_type(saves.info("slot-1"), SaveInfo | None)
    assert_type(saves.snapshot()[player], Player)
    with saves as same:
        assert_type(same, SaveManager[str])


def with_numbered_slots(key: bytes) -> None:
    def path_of(number: int) -> str:
        return f"slot-{number}"

    saves = SaveManager(
        ZipStore("saves"),
        serializer=Binary(),
        transforms=[Zstd(), Encrypt(key)],
        also_read=[(Json(), [])],
        slot_path=path_of,
    )
    assert_type(saves, SaveManager[int])
    saves.save(1)
    saves.save("slot-1")  # type: ignore[arg-type]
    if (latest := saves.latest()) is not None:
        assert_type(latest, SlotName)
        saves.load(latest)


async def on_a_server() -> None:
    keys = signing.keypair()
    saves = SaveManager(
        "players",
        signer=lambda digest: signing.seal(digest, keys.secret, sequence=1, subject="rook"),
        verifier=Verifier(keys.public, subject="rook"),
    )
    player = saves.track("player", Player)
    await saves.awrite("rook", Snapshot({"player": Player()}))
    snapshot = await saves.aread("rook")
    snapshot[player].level += 1
    snapshot[player] = Item("not a player")  # type: ignore[misc]


def without_slots() -> None:
    assert_type(parse(to_data(Player(), PLAYER), PLAYER), Player)
    assert_type(parse([], list[Item]), list[Item])
    assert_type(durable.decode(durable.encode(Player()), Player), Player)
    assert_type(durable.revive(durable.suspend(Player()), PLAYER), Player)
    assert_type(durable.digest(Player()), bytes)
