import codecs
import json

import pytest
from fixtures import specimens
from support.blobs import edit_metadata

from longsave import Binary, Gzip, Json, MemoryStore, SaveManager, Status, VersionTooNew, Zstd


def game(store, **options):
    saves = SaveManager(store, **options)
    return saves, saves.track("item", specimens.Sword)


@pytest.mark.parametrize(
    ("serializer", "transforms"), [(Json(None), []), (Binary(), []), (Json(), [Gzip()]), (Binary(), [Zstd()])], ids=repr
)
def test_a_flipped_bit_in_any_byte_of_a_save_is_noticed_or_changes_nothing(serializer, transforms):
    store = MemoryStore()
    info = game(store, serializer=serializer, transforms=transforms)[0].save("slot")
    files = store.read("slot", max_bytes=1 << 20).files
    for name, raw in files.items():
        for index in range(len(raw)):
            damaged = MemoryStore()
            flipped = raw[:index] + bytes([raw[index] ^ 1 << index % 8]) + raw[index + 1 :]
            damaged.commit("slot", {**files, name: flipped}, expected=None, backups=0)
            saves, item = game(damaged)
            result = saves.try_load("slot")
            if result.ok:
                assert (result.info, item.value, result.warnings) == (info, specimens.Sword(), [])
            else:
                assert result.status in (Status.CORRUPT_DATA, Status.TOO_LARGE)


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda raw: codecs.BOM_UTF8 + raw,
        lambda raw: raw.replace(b"\n", b"\r\n") + b"\r\n",
        lambda raw: raw.replace(b"  ", b"\t"),
    ],
    ids=["byte-order mark", "Windows line ends", "tabs"],
)
def test_what_an_editor_does_to_json_is_not_damage(rewrite, tmp_path):
    saves, _ = game(tmp_path)
    saves.register_menu(list[float], lambda: [1e-5, 1e16, 1e22, 0.1, -0.0, 5e-324])
    info = saves.save("slot")
    for path in (tmp_path / "slot").iterdir():
        path.write_bytes(rewrite(path.read_bytes()))
    assert saves.load("slot").info == info
    assert repr(saves.read_menu("slot")) == "[1e-05, 1e+16, 1e+22, 0.1, -0.0, 5e-324]"


def test_a_newer_format_is_refused_by_its_number_and_never_replaced(tmp_path):
    game(tmp_path)[0].save("slot")
    edit_metadata(tmp_path / "slot", lambda metadata: metadata.update(Format=3, SaveId=["a new layout"]))
    saves, _ = game(tmp_path)
    for call in (saves.save, saves.load):
        with pytest.raises(VersionTooNew, match="format 3"):
            call("slot")
    assert json.loads((tmp_path / "slot/metadata.json").read_bytes())["Data"]["Format"] == 3


def test_metadata_keys_that_this_release_does_not_know_are_ignored(tmp_path):
    saves, _ = game(tmp_path)
    saves.save("slot")
    edit_metadata(tmp_path / "slot", lambda metadata: metadata.update(Playtime=[1, 2]))
    assert saves.load("slot").ok


@pytest.mark.parametrize("name", ["../item.json", "/etc/item.json", "metadata.json", "", "a\\b.json"])
def test_a_manifest_cannot_name_a_file_outside_its_slot(name, tmp_path):
    saves, _ = game(tmp_path)
    saves.save("slot")
    edit_metadata(tmp_path / "slot", lambda metadata: metadata["ProviderManifest"][0].update(FileName=name))
    result = saves.try_load("slot")
    assert result.status is Status.CORRUPT_DATA
    assert "unsafe file name" in result.message


def test_a_flipped_bit_in_the_format_number_is_damage_that_a_backup_makes_good(tmp_path):
    saves, _ = game(tmp_path)
    saves.save("slot")
    saves.save("slot")
    path = tmp_path / "slot/metadata.json"
    path.write_bytes(path.read_bytes().replace(b'"Format": 1', b'"Format": 3'))
    assert saves.load("slot", fallback=True).backup == 1
    edit_metadata(tmp_path / "slot", lambda metadata: None)
    assert saves.try_load("slot", fallback=True).status is Status.VERSION_TOO_NEW


@pytest.mark.parametrize(
    ("typed", "outcome"),
    [
        (b'{"damage": 25e-1, "name": "Zo\\u00eb"}', specimens.Sword("Zoë", damage=2.5)),
        ('{"name": "剣", "damage": 2}'.encode(), specimens.Sword("剣", damage=2)),
        (b'{"name": "axe",\n}', "line 2"),
        (b'{\n// sharp\n"name": "axe"}', "line 2"),
        ('{"name": "Zoë"}'.encode("cp1252"), "UTF-8"),
        (b'{"element": "fire"}', "it has FIRE, FROST"),
        (b'{"damage": "1,5"}', "at damage"),
    ],
)
def test_a_strict_editable_file_gives_the_typed_value_or_names_the_mistake(typed, outcome, tmp_path):
    saves, item = game(tmp_path, editable=True, strict=True)
    saves.save("slot")
    (tmp_path / "slot/item.json").write_bytes(b'{"SchemaVersion": 1, "Data": %b}' % typed)
    result = saves.try_load("slot")
    assert outcome in result.message if isinstance(outcome, str) else item.value == outcome
    assert result.ok != isinstance(outcome, str)
