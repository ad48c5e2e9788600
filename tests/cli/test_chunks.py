"""The commands on a slot with a world of chunks, whole and damaged."""

import json
import random
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from support.cli import KEY, Saves, run
from support.worlds import Game, query

from longsave import CorruptData, Encrypt, SqliteStore, signing
from longsave.archive.chunks.survey import Surveyor
from longsave.saves.chunks.mapping import world_of
from longsave.stores.names import DATABASE_FILE

SIZE = 30
SLOT = "saves/slot"
WITH_KEY = {"LONGSAVE_KEY": KEY.hex()}
with_and_without_encryption = pytest.mark.parametrize(
    "options", [{}, {"transforms": [Encrypt(KEY)]}], ids=["plain", "encrypted"]
)


@pytest.fixture
def store():
    with closing(SqliteStore("saves")) as store:
        yield store


def play(store, size=SIZE, **options):
    """Three saves. Chunk 1 changes in each, chunk 2 in the second, and the others never."""
    game = Game(store, **options).fill(size)
    for day in (1, 2, 3):
        game.player.value = {"day": day}
        game.world[1, 0].gold = 100 * day
        game.world[2, 0].gold = 20 if day == 1 else 21
        game.saves.save("slot")
    return game


PLAYED = {(x, 0): x for x in range(SIZE)} | {(1, 0): 300, (2, 0): 21}


def damage(store, game, key, depth=None):
    """Spoil the chunk as the last save has it, or the node of the index at that depth above it."""
    tree, text = world_of(game.world).tree, json.dumps(key, separators=(",", ":"))
    path, id = tree._path(text), tree._root_id
    for start, stop in ((0, 1), (1, 2), (2, None))[:depth]:
        id = tree._node(path[:start], id)[0][path[start:stop]]
    query(store, "UPDATE blobs SET data = x'00ff' WHERE id = ?", id)


def state(folder="saves", slot="slot", **options):
    """The day and the gold, with None for a chunk that does not load."""
    with closing(SqliteStore(folder)) as store:
        game, gold = Game(store, **options), {}
        game.saves.load(slot)
        for key in game.world:
            try:
                gold[key] = game.world[key].gold
            except CorruptData:
                gold[key] = None
        assert len(game.world) == len(gold)
        return game.player.value["day"], gold


def test_verify_names_every_damaged_chunk_and_reads_a_shared_one_once(store, monkeypatch):
    game = play(store)
    run("verify", "saves", "--backups")
    damage(store, game, (1, 0))
    damage(store, game, (7, 0))
    checked, real = [], Surveyor._problem_with
    monkeypatch.setattr(Surveyor, "_problem_with", lambda *given: checked.append(given[2]) or real(*given))
    saves = run("verify", "saves", "--backups", "--json", exits=1).json["saves"]
    assert [sorted(each["key"] for each in save["chunks"]) for save in saves] == [["[1,0]", "[7,0]"], *[["[7,0]"]] * 2]
    assert len(checked) == len(set(checked)) == SIZE + 3
    assert "[1,0] [7,0]" in run("verify", SLOT, exits=1).out
    assert "damaged chunks" in run("inspect", "saves").out


def test_looking_leaves_no_pin_behind(store):
    play(store)
    pins = query(store, "SELECT * FROM roots")
    for command in (["verify"], ["inspect"], ["show", "--chunk", "1,0"], ["export", "out.save"]):
        run(command[0], SLOT, *command[1:])
    assert set(query(store, "SELECT * FROM roots")) <= set(pins)


def test_a_world_is_whole_to_verify_though_the_game_saves_meanwhile(store, monkeypatch):
    game, real, saved = play(store, backups=0), Surveyor._read_all, []

    def save_first(tree, addresses):
        if not saved:
            for key in PLAYED:
                game.world[key].gold += 1
            saved.extend(game.saves.save("slot") for _ in range(3))
            while store.chunks.reclaim():
                pass
        return real(tree, addresses)

    monkeypatch.setattr(Surveyor, "_read_all", save_first)
    run("verify", SLOT)
    assert saved


def test_restore_takes_only_the_damaged_chunks_each_from_the_newest_copy_that_has_it(store):
    game = play(store)
    damage(store, game, (1, 0))
    damage(store, game, (2, 0))
    out = run("restore", SLOT).out
    assert "slot_0001" in out and "slot_0002" in out and "0001-restored" in out
    assert state() == (3, PLAYED | {(1, 0): 200, (2, 0): 20})
    run("verify", SLOT)
    assert "no damaged chunks" in run("restore", SLOT, "--chunks").out


def test_a_chunk_that_every_backup_shares_stays_an_error_until_it_is_dropped(store):
    game = play(store)
    damage(store, game, (1, 0))
    damage(store, game, (7, 0))
    refusal = run("restore", SLOT, exits=1).err
    assert "[7,0]" in refusal and "A backup shares" in refusal
    assert state() == (3, PLAYED | {(1, 0): 200, (7, 0): None})
    assert "Dropped 1 chunk" in run("restore", SLOT, "--drop-lost").out
    assert state() == (3, {key: gold for key, gold in (PLAYED | {(1, 0): 200}).items() if key != (7, 0)})


def test_an_exported_file_mends_a_shared_chunk_for_the_backups_too(store):
    game = play(store)
    run("export", SLOT, "old.save", "--backup", 2)
    damage(store, game, (7, 0))
    run("restore", "old.save", "--chunks", "--to", SLOT)
    assert state() == (3, PLAYED)
    run("verify", "saves", "--backups")


@pytest.mark.parametrize("depth", [0, 1, 2])
@with_and_without_encryption
def test_a_damaged_part_of_the_index_comes_from_a_backup(store, depth, options):
    damage(store, play(store, **options), (1, 0), depth)
    assert "index" in run("verify", SLOT, exits=1, env=WITH_KEY).out
    run("restore", SLOT, "--chunks", env=WITH_KEY)
    assert state(**options) == (3, PLAYED | {(1, 0): 200})
    run("verify", SLOT, env=WITH_KEY)


def test_a_part_of_the_index_that_no_copy_has_is_dropped_only_on_request(store):
    game = Game(store).fill(SIZE)
    game.player.value = {"day": 1}
    game.saves.save("slot")
    damage(store, game, (7, 0), 2)
    run("restore", SLOT, exits=1)
    run("verify", SLOT, exits=1)
    run("restore", SLOT, "--drop-lost")
    gold = state()[1]
    assert (7, 0) not in gold and len(gold) > SIZE - 4


def test_restore_takes_one_named_chunk(store):
    play(store)
    run("restore", SLOT, "--chunk", "2,0")
    run("restore", SLOT, "--chunk", "(1, 0)", "--backup", 2)
    assert state() == (3, PLAYED | {(1, 0): 100, (2, 0): 20})
    assert "A backup shares" in run("restore", SLOT, "--chunk", "[7,0]", exits=1).err
    assert "no chunk" in run("restore", SLOT, "--chunk", "99,9", exits=1).err


def test_another_world_gives_no_chunks(store):
    game = play(store)
    other = Game(store).fill(3)
    other.player.value = {"day": 9}
    other.saves.save("other")
    damage(store, game, (1, 0))
    assert "not a save of the world" in run("restore", "saves/other", "--chunks", "--to", SLOT, exits=1).err


def test_a_whole_backup_is_restored_though_it_shares_a_damaged_chunk(store):
    damage(store, play(store), (7, 0))
    assert "[7,0]" in run("restore", SLOT, "--backup", 1).err
    assert state() == (2, PLAYED | {(1, 0): 200, (7, 0): None})


def test_show_inspect_and_diff(store):
    play(store)
    counts = {"chunks": SIZE, "versions": {"1": SIZE}}
    assert run("show", SLOT).json["world"]["data"] == counts
    assert run("show", SLOT, "-p", "world").json == {**counts, "keys": [f"[{x},0]" for x in range(SIZE)]}
    assert run("show", SLOT, "--chunk", "1,0", "--backup", 1).json["gold"] == 200
    assert run("inspect", SLOT, "--json").json["worlds"] == {"world": counts}
    changes = run("diff", SLOT, "--backup", 2, "--json", exits=1).json["changes"]
    assert {each["path"]: each["new"] for each in changes} == {
        "player.day": 3,
        "world[1,0].gold": 300,
        "world[2,0].gold": 21,
    }


def test_edit_never_drops_the_world(store):
    play(store)
    view = run("show", SLOT).json
    view["player"]["data"]["day"] = 4
    for wrong in ({"player": view["player"]}, {**view, "world": {"version": 1, "data": {}}}):
        assert "world of chunks" in run("edit", SLOT, "--from", "-", input=json.dumps(wrong), exits=1).err
    run("edit", SLOT, "--from", "-", input=json.dumps(view))
    run("edit", SLOT, "--chunk", "5,0", "--from", "-", input='{"gold": 55, "mobs": [], "other": null}')
    assert state() == (4, PLAYED | {(5, 0): 55})


def test_accept_keeps_the_world_and_refuses_another_in_its_place(store):
    play(store)

    def by_hand(name, old, new):
        stored = store.read("slot", max_bytes=1 << 20)
        files = {**stored.files, name: stored.files[name].replace(old, new)}
        store.commit("slot", files, expected=stored.token, backups=2)

    by_hand("player.json", b"3", b"4")
    run("accept", SLOT)
    assert state() == (4, PLAYED)
    by_hand("world.json", b"longsave.Chunks", b"other")
    assert "different worlds" in run("accept", SLOT, exits=1).err


class Reversed:
    suffix = ".rev"

    def encode(self, data):
        return data[::-1]

    def decode(self, data, max_bytes):
        return data[::-1]


def test_a_world_in_the_games_own_format_is_moved_unread(store):
    play(store, transforms=[Reversed()])
    run("export", SLOT, "gift.save")
    run("import", "gift.save", "friend/gift")
    assert state("friend", "gift", transforms=[Reversed()]) == (3, PLAYED)


@with_and_without_encryption
def test_a_friend_imports_an_exported_world_and_needs_no_key(store, options):
    play(store, **options)
    run("export", SLOT, "gift.save")
    assert "exists" in run("export", SLOT, "gift.save", exits=1).err
    run("verify", "gift.save", env=WITH_KEY)
    run("import", "gift.save", "friend/gift")
    assert "already" in run("import", "gift.save", "friend/gift").out
    assert state("friend", "gift", **options) == (3, PLAYED)
    run("verify", "friend", env=WITH_KEY)


@with_and_without_encryption
def test_import_replaces_only_with_force_and_keeps_what_was_there(store, options):
    play(store, **options)
    run("export", SLOT, "old.save", "--backup", 2)
    assert "--force" in run("import", "old.save", SLOT, exits=1).err
    assert state(**options) == (3, PLAYED)
    kept = run("import", "old.save", SLOT, "--force").out.split()[-1]
    assert state(**options)[0] == 1
    run("restore", kept, env=WITH_KEY)
    assert state(**options) == (3, PLAYED)


def test_importing_a_save_over_its_damaged_self_mends_it(store):
    game = play(store)
    run("export", SLOT, "good.save")
    damage(store, game, (7, 0))
    assert "verify" in run("export", SLOT, "bad.save", exits=1).err
    assert not Path("bad.save").exists()
    run("import", "good.save", SLOT)
    assert state() == (3, PLAYED)


@with_and_without_encryption
def test_import_writes_nothing_from_a_file_that_was_changed(store, options):
    play(store, **options)
    run("export", SLOT, "gift.save")
    with zipfile.ZipFile("gift.save") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    is_checked = lambda name: options or name != "metadata.chunks"  # noqa: E731
    for name in filter(is_checked, files):
        raw, middle = files[name], len(files[name]) // 2
        spoiled = raw[:-3] + bytes([raw[-3] ^ 1]) + raw[-2:]
        for changed in (spoiled, raw[:middle], None):
            if name == "metadata.ancestry" and changed is None:
                continue  # Then it passes for a save of longsave 1.
            with zipfile.ZipFile("bad.save", "w") as archive:
                for each, content in {**files, name: changed}.items():
                    if content is not None:
                        archive.writestr(each, content)
            run("import", "bad.save", "friend/gift", exits=1)
    assert not Path("friend").exists()


@with_and_without_encryption
def test_a_world_is_salvaged_from_a_database_with_a_bad_page(store, options):
    game = play(store, **options)
    game.world[1, 0].other = random.Random(1).randbytes(50_000)
    game.saves.save("slot")
    ((data,),) = query(store, "SELECT data FROM blobs ORDER BY length(data) DESC LIMIT 1")
    del game
    store.close()
    raw = bytearray(Path("saves", DATABASE_FILE).read_bytes())
    size = int.from_bytes(raw[16:18])
    page = raw.index(data[25_000:25_016]) // size * size
    raw[page : page + size] = b"\xff" * size
    Path("saves", DATABASE_FILE).write_bytes(raw)

    assert "1 chunk, [1,0]" in run("verify", SLOT, exits=1, env=WITH_KEY).out
    assert "--salvage" in run("export", SLOT, "left.save", exits=1).err
    run("export", SLOT, "left.save", "--salvage")
    for env in (None, WITH_KEY):
        assert "--salvage" in run("import", "left.save", "new/slot", exits=1, env=env).err
    run("import", "left.save", "new/slot", "--salvage")
    assert state("new", **options) == (3, PLAYED | {(1, 0): None})
    run("restore", "saves/_backup/slot_0001", "--chunks", "--to", "new/slot", env=WITH_KEY)
    assert state("new", **options) == (3, PLAYED)


def test_restore_does_not_put_the_player_back_for_a_chunk_that_is_past_a_limit(store):
    game = play(store)
    game.world[0, 0].other, game.player.value = "x" * 3_000_000, {"day": 4}
    game.saves.save("slot")
    assert "--max-bytes" in run("restore", SLOT, "--max-bytes", 1_000_000, exits=1).err
    assert state() == (4, PLAYED)


def test_a_sealed_world_is_moved_with_its_seal_and_never_mended_in_place(store):
    keys = signing.keypair()
    game = play(store, signer=lambda digest: signing.seal(digest, keys.secret, subject="sam", sequence=1))
    Path("public.key").write_bytes(keys.public)
    run("export", SLOT, "gift.save")
    run("import", "gift.save", "friend/gift")
    run("verify", "friend", "--public-key-file", "public.key")
    damage(store, game, (1, 0))
    assert "sealed" in run("restore", SLOT, exits=1).err
    run("import", "gift.save", SLOT)
    run("verify", SLOT, "--public-key-file", "public.key")


def test_a_world_goes_to_postgres_is_mended_there_and_comes_back(store, new_address, opened):
    address = new_address("postgres")
    server, there = opened(address), f"{address.location}#slot"
    game = play(store)
    run("export", SLOT, "old.save", "--backup", 1)
    run("convert", "saves", address.location)
    query(server, "DELETE FROM blobs WHERE id = ?", world_of(game.world).tree.id_of("[1,0]"))
    assert "[1,0]" in run("verify", there, exits=1).out
    run("restore", "old.save", "--chunks", "--to", there)
    run("edit", there, "--chunk", "5,0", "--from", "-", input='{"gold": 55}')
    run("convert", there, "home", "--store", "sqlite")
    assert state("home") == (3, PLAYED | {(1, 0): 200, (5, 0): 55})


def test_import_obeys_limits(store):
    game = play(store)
    game.world[0, 0].other = "x" * 3_000_000
    game.saves.save("slot")
    run("export", SLOT, "big.save")
    assert "--max-bytes" in run("import", "big.save", "friend/big", "--max-bytes", 1_000_000, exits=1).err
    assert not Path("friend").exists()


@with_and_without_encryption
def test_a_slot_without_chunks_is_exported_and_imported_too(saves, options):
    saves.play(**options)
    run("export", saves.path(), "gift.save")
    run("import", "gift.save", saves.path("gift"))
    assert saves.load("gift", **options) == saves.load(**options)


def test_a_world_is_imported_beside_the_folder_slots_of_an_earlier_release():
    Saves("folder").play()
    with closing(SqliteStore("mine")) as store:
        play(store)
    run("export", "mine/slot", "gift.save")
    run("import", "gift.save", "saves/slot-1", exits=1)
    run("import", "gift.save", "saves/gift")
    assert state(slot="gift") == (3, PLAYED)
    run("verify", "saves/slot-1")


def test_convert_takes_the_chunks_along_or_writes_nothing(store):
    game = play(store)
    for destination in ("copy.save", "copy/slot", "copy/"):
        assert "longsave export" in run("convert", SLOT, destination, exits=1).out
    assert "unencrypted" in run("convert", SLOT, "--format", "json.enc", env=WITH_KEY, exits=1).out
    assert {path.name for path in Path().iterdir()} == {"saves"}
    run("convert", "saves", "copy", "--store", "sqlite")
    assert "already" in run("convert", "saves", "copy").out
    assert state("copy") == (3, PLAYED)
    run("convert", SLOT, "--format", "bin.zst")
    assert run("show", SLOT, "--chunk", "1,0").json["gold"] == 300
    damage(store, game, (7, 0))
    assert "[7,0]" in run("convert", "saves", "other", "--store", "sqlite", exits=1).out
    assert not Path("other").exists()


def test_an_exported_world_is_read_and_never_rewritten_without_its_chunks(store):
    play(store)
    run("export", SLOT, "gift.save")
    before = Path("gift.save").read_bytes()
    run("diff", SLOT, "gift.save")
    run("edit", "gift.save", "-p", "player", "--from", "-", input='{"day": 9}', exits=1)
    run("convert", "gift.save", "--format", "bin", exits=1)
    run("restore", SLOT, "--backup", 1, "--to", "gift.save", exits=1)
    assert Path("gift.save").read_bytes() == before


GAME = """
from dataclasses import dataclass
from typing import Any
from longsave import *

def step(chunk):
    if chunk["gold"] == {picky}:
        raise {error}
    return {{"coins": chunk["gold"]}}

@dataclass
class Chunk:
    coins: int

saves = SaveManager(SqliteStore("saves"))
saves.track_chunks("world", tuple[int, int], Schema(Chunk, version=2, migrations=[Migration(1, step)]))
saves.track("player", dict[str, Any])
"""


def with_game(*arguments, picky=-1, error="ValueError", exits=0, env=None):
    Path("game.py").write_text(GAME.format(picky=picky, error=error))
    try:
        return run(*arguments, "--app", "game:saves", exits=exits, env=env)
    finally:
        sys.modules.pop("game").saves.store.close()


def versions():
    return run("show", SLOT).json["world"]["data"]["versions"]


def test_verify_with_the_game_migrates_every_chunk(store):
    game = play(store)
    with_game("verify", SLOT)
    damage(store, game, (7, 0))
    (save,) = with_game("verify", SLOT, "--json", picky=9, exits=1).json["saves"]
    assert sorted(each["key"] for each in save["chunks"]) == ["[7,0]", "[9,0]"]


def test_upgrade_counts_chunks_and_goes_on_after_an_interruption(store, monkeypatch):
    monkeypatch.setattr("longsave.saves.upgrade._CHUNKS_A_COMMIT", 4)
    game = play(store)
    assert f"{SIZE} chunks" in with_game("upgrade", "--dry-run").out
    assert versions() == {"1": SIZE}
    last = [entry.key for entry in world_of(game.world).tree.entries()][-1]
    stopped = with_game("upgrade", picky=PLAYED[tuple(json.loads(last))], error="KeyboardInterrupt", exits=130)
    assert "run the command again" in stopped.err
    assert versions() == {"1": 2, "2": SIZE - 2}
    done = with_game("upgrade", env={"FORCE_COLOR": "1", "TERM": "xterm"})
    assert "2 chunks" in done.out and "Chunks" in done.err
    assert versions() == {"2": SIZE}
