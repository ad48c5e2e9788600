"""Every release's files still load, and a stranger can read them, and today's, from docs/formats.md alone."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import numpy  # noqa: F401  Its kinds, and those of pygame, load only once the game has imported it.
import pygame  # noqa: F401
import pytest
from fixtures import make, specimens
from fixtures.specimens import SPECIMENS, Item
from support import stranger

from longsave import Schema, Unknown, durable, signing, to_data

RELEASES = sorted(path.parent for path in Path(make.__file__).parent.glob("*/digests.json"))
MENU = {"place": "Öl cellar", "hours": 1e-5}


@pytest.fixture(scope="module", params=[*RELEASES, None], ids=lambda path: path.name if path else "today")
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release") / "files"
    make.main(folder) if request.param is None else shutil.copytree(request.param, folder)
    return folder


def unboxed(node):
    while isinstance(node, dict) and node.keys() == {"$value"}:
        node = node["$value"]
    return node


def assert_same_data(found, expected):
    """The same values, types and sharing. A box has no meaning of its own."""
    paired, waiting = {}, [(found, expected)]
    while waiting:
        found, expected = map(unboxed, waiting.pop())
        assert type(found) is type(expected)
        if not isinstance(found, list | dict):
            assert found == expected
            assert type(found) is not float or found.hex() == expected.hex()
        elif id(expected) in paired:
            assert paired[id(expected)] is found
        elif isinstance(found, list):
            paired[id(expected)] = found
            waiting += zip(found, expected, strict=True)
        else:
            paired[id(expected)] = found
            assert [key for key in found if key != "$type"] == [key for key in expected if key != "$type"]
            assert found.keys() == expected.keys()
            waiting += [(found[key], expected[key]) for key in expected]


def data_of(name):
    make_value, schema = SPECIMENS[name]
    return to_data(make_value(), schema)


def test_the_first_release_has_its_fixtures():
    assert RELEASES[0].name == "1.0.0"
    assert {path.name for path in RELEASES[0].iterdir()} >= {"blobs", "folder-json", "zip-binary-gzip"}


def test_fixtures_are_never_written_twice(release):
    with pytest.raises(SystemExit, match="never written twice"):
        make.main(release)


@pytest.mark.parametrize("layout", make.LAYOUTS)
def test_saves_load_with_their_backups_and_kept_saves(release, layout):
    saves = make.manager(release / layout, layout)
    turn = saves.track("turn", int)
    assert saves.slots() == ["wren/slot"]
    (kept,) = saves.kept("wren/slot")
    assert (saves.read(kept)[turn], saves.read("wren/slot", backup=1)[turn]) == (1, 2)
    cells = {name: saves.track(name, SPECIMENS[name][1]) for name in make.names_in(layout)}
    result = saves.load("wren/slot")
    assert (turn.value, result.warnings, result.info.version, result.info.generation) == (3, [], 3, 2)
    assert saves.read_menu("wren/slot") == MENU
    assert cells["hero"].value == specimens.hero()
    for name, cell in cells.items():
        assert_same_data(to_data(cell.value, SPECIMENS[name][1]), data_of(name))


@pytest.mark.parametrize("name", SPECIMENS)
def test_blobs_load(release, name):
    schema = SPECIMENS[name][1]
    value = durable.decode((release / f"blobs/{name}.bin").read_bytes(), schema)
    assert_same_data(to_data(value, schema), data_of(name))


def test_rarer_blobs_load(release):
    blobs = {path.stem: path.read_bytes() for path in (release / "blobs").iterdir()}
    assert durable.decode(blobs["kinds"]) == specimens.kinds()
    assert durable.decode(blobs["version-300"], Schema(Item, version=300)) == Item("torch", 3)
    assert durable.revive(blobs["suspended"], Item) == Item("torch", 3)
    assert str(durable.decode(blobs["exact-number"], Decimal)) == "1234567890.123456789012345670"
    item, wand = durable.decode(blobs["unknown"], list[Item | Unknown])
    assert (item, wand.name, wand.data) == (Item(), "Wand", {"charges": 2})


def test_digests_never_change_and_a_stranger_gets_them_from_the_blobs(release):
    digests = json.loads((release / "digests.json").read_bytes())
    assert "kinds" in digests
    for name, digest in digests.items():
        make_value, schema = SPECIMENS[name]
        assert durable.digest(make_value(), schema).hex() == digest, name
        _, data = stranger.read_blob((release / f"blobs/{name}.bin").read_bytes(), show_hidden=True)
        assert stranger.digest(data).hex() == digest, name


def test_a_stranger_reads_the_blobs_and_meets_all_of_the_format(release):
    met = set()
    read = {path.stem: stranger.read_blob(path.read_bytes(), codes=met) for path in (release / "blobs").iterdir()}
    for name in SPECIMENS:
        assert_same_data(read[name][1], data_of(name))
    assert read["version-300"] == (300, read["suspended"][1]) == (300, {"name": "torch", "count": 3})
    numbered = {"form": range(6), "tag": range(3), "extension": range(1, 4)}
    assert met == {*range(11), *"BHhiqfd", *((what, n) for what, numbers in numbered.items() for n in numbers)}


@pytest.mark.parametrize("layout", [layout for layout in make.LAYOUTS if "custom" not in layout])
def test_a_stranger_reads_the_saves_and_verifies_checksums_and_seals(release, layout):
    path = release / layout / ("wren/slot.save" if layout.startswith("zip") else "wren/slot")
    metadata, providers = stranger.read_save(path, specimens.KEY)
    assert (providers["turn"], metadata["ApplicationMetadata"]["Data"]) == (3, MENU)
    for name in make.names_in(layout):
        assert_same_data(providers[name], data_of(name))
    if layout.endswith("sealed"):
        stranger.check_seal(metadata, signing.keypair(specimens.SEALING).public)


def test_a_stranger_verifies_a_seal_over_a_serializers_metadata(release):
    metadata = json.loads((release / "folder-custom-sealed/wren/slot/metadata.num").read_bytes())
    assert metadata["SerializerMetadata"]["Providers"]["hero"]
    stranger.check_seal(metadata, signing.keypair(specimens.SEALING).public)
