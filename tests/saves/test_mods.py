"""A missing mod costs nothing: the data of providers that are not registered is carried along."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import pytest
from support.games import FORMATS, Player, Recorder, files_in, game, registered, write_save

from longsave import Binary, Json, MemoryStore, SaveManager, Schema


@dataclass
class Pet:
    price: Decimal
    tricks: dict[int, bytes]
    anything: Any
    friends: "list[Pet]" = field(default_factory=list)


PETS = Schema(Pet, version=3)


def modded(store, **options):
    pet = Pet(Decimal("1.50"), {2**70: b"\xff"}, (1, {2.0}, float("inf")))
    pet.friends.append(pet)
    write_save(store, "slot", {"player": (Player, Player()), "pets": (PETS, pet)}, **options)
    return pet


def pet_in(store, slot):
    saves = SaveManager(store)
    saves.track("pets", PETS)
    return saves.read(slot)["pets"]


@FORMATS
@pytest.mark.parametrize("today", [Json(), Binary()], ids=["to json", "to binary"])
def test_it_goes_into_every_later_save_in_todays_format(tmp_path, serializer, today):
    pet = modded(tmp_path, serializer=serializer)
    saves, _ = game(tmp_path, serializer=today)
    for slot in ("slot", "other"):
        assert saves.load("slot").warnings == []
        assert saves.save(slot).providers == {"player": 1, "pets": 3}
        assert set(files_in(tmp_path / slot)) == {name + today.extension for name in ("metadata", "player", "pets")}
        loaded = pet_in(tmp_path, slot)
        assert (repr(loaded), loaded.friends[0] is loaded) == (repr(pet), True)


def test_it_belongs_to_the_loaded_game():
    store = MemoryStore()
    modded(store)
    saves, _ = game(store)
    saves.save("plain")
    saves.load("slot")
    snapshot = saves.snapshot()
    saves.load("plain")
    assert "pets" not in saves.save("plain").providers
    saves.restore(snapshot)
    assert "pets" in saves.save("restored").providers


def test_a_load_that_fails_does_not_change_what_is_carried():
    store = MemoryStore()
    write_save(store, "plain", {"player": (int, 1)})
    write_save(store, "modded", {"player": (int, 1), "mod": (int, 1)})
    saves = registered(store, provider := Recorder("player"))
    saves.load("modded")
    provider.failing = {"after_load"}
    assert not saves.try_load("plain")
    assert "mod" in saves.save("modded").providers


def test_its_file_gives_way_to_a_provider_that_wants_the_name(tmp_path):
    pet = modded(tmp_path)
    saves = SaveManager(tmp_path, file_name=lambda _: "pets")
    saves.track("player", Player).value.level = 1
    saves.load("slot")
    saves.save("slot")
    assert (repr(pet_in(tmp_path, "slot")), saves.read("slot")["player"]) == (repr(pet), Player())


def test_a_mod_that_is_unregistered_while_playing_is_carried_as_it_was_then():
    store = MemoryStore()
    modded(store)
    saves, _ = game(store)
    pets = saves.track("pets", PETS)
    saves.load("slot")
    pets.value.price = Decimal(7)
    saves.unregister(pets)
    pets.value.price = Decimal(8)
    saves.save("slot")
    assert pet_in(store, "slot").price == 7


def test_registering_after_the_load_warns_that_the_saved_data_would_be_replaced():
    store, warnings = MemoryStore(), []
    pet = modded(store)
    saves, _ = game(store, on_warning=warnings.append)
    saves.load("slot")
    pets = saves.track("pets", PETS)
    (warning,) = warnings
    assert "'pets'" in warning
    assert "load again" in warning
    saves.load("slot")
    assert repr(pets.value) == repr(pet)


@pytest.mark.parametrize("backups", [0, 2])
def test_overwriting_a_save_that_was_not_loaded_says_where_its_mod_data_went(backups):
    store, warnings = MemoryStore(), []
    modded(store)
    saves, _ = game(store, backups=backups, on_warning=warnings.append)
    saves.save("slot")
    (warning,) = warnings
    assert "'pets'" in warning
    old = saves.info("slot", backup=1) if backups else saves.info(saves.kept("slot")[0])
    assert "pets" in old.providers


def test_other_files_in_a_slot_stay_with_it(tmp_path):
    saves, _ = game(tmp_path)
    saves.save("slot")
    (tmp_path / "slot/screenshot.png").write_bytes(b"picture")
    saves.save("slot")
    assert (tmp_path / "slot/screenshot.png").read_bytes() == b"picture"
