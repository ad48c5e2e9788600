import gzip
import random
import subprocess
import sys

import pytest
from fixtures import specimens

from longsave import (
    Binary,
    CorruptData,
    Encrypt,
    Gzip,
    InvalidRequest,
    Json,
    ProviderFailed,
    SaveManager,
    Status,
    TooLarge,
    WrongKey,
    Zstd,
    durable,
)

KEY, OTHER_KEY = bytes(range(32)), bytes(32)
BUILT_IN = [Gzip(), Zstd(), Encrypt(KEY)]
KEYLESS = [(Json(), []), (Json(None), [Gzip()]), (Binary(), []), (Binary(), [Zstd()]), (Json(), [Zstd(), Gzip()])]


class Xor:
    suffix = ".xor"

    def __init__(self, mask=0x55):
        self.table = bytes(byte ^ mask for byte in range(256))

    def encode(self, data):
        return data.translate(self.table)

    def decode(self, data, max_bytes):
        return data.translate(self.table)


def game(folder, serializer=None, transforms=(), **options):
    saves = SaveManager(folder, serializer=serializer or Json(), transforms=transforms, **options)
    return saves, saves.track("gold", int), saves.track("gems", int)


def saved(folder, *format, **options):
    saves, gold, gems = game(folder, *format, **options)
    gold.value, gems.value = 1_234_567, 3
    saves.save("slot")
    return saves


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("serializer", "transforms", "extension"),
    [
        (Json(), [Gzip()], ".json.gz"),
        (Binary(), [], ".bin"),
        (Binary(), [Zstd(), Encrypt(KEY)], ".bin.zst.enc"),
        (Json(None), [Gzip(1), Xor()], ".json.gz.xor"),
    ],
)
def test_transforms_apply_in_order_and_compose_extensions(serializer, transforms, extension, tmp_path):
    saves = SaveManager(tmp_path, serializer=serializer, transforms=transforms)
    hero = saves.track("hero", specimens.HERO, default=specimens.hero)
    saves.save("slot")
    hero.value = specimens.Hero()
    saves.load("slot")
    assert hero.value == specimens.hero()
    summary = ["metadata.ancestry"] if extension.endswith((".enc", ".xor")) else []
    assert names_in(tmp_path / "slot") == ["hero" + extension, *summary, "metadata" + extension]
    raw = (tmp_path / f"slot/hero{extension}").read_bytes()
    for transform in reversed(transforms):
        raw = transform.decode(raw, 1 << 20)
    assert durable.decode(raw, specimens.HERO) == hero.value if ".bin" in extension else b'"Wren"' in raw


def test_json_is_indented_as_asked(tmp_path):
    expected = {None: '{"SchemaVersion":1,"Data":3}', 2: '{\n  "SchemaVersion": 1,\n  "Data": 3\n}'}
    for indent, text in expected.items():
        saved(tmp_path, Json(indent))
        assert (tmp_path / "slot/gems.json").read_bytes() == text.encode()


def test_gzip_is_what_other_tools_read_and_write():
    assert gzip.decompress(Gzip().encode(b"rope")) == b"rope"
    assert Gzip().decode(gzip.compress(b"rope"), 4) == b"rope"


@pytest.mark.parametrize("transform", BUILT_IN, ids=repr)
def test_decode_stops_at_max_bytes(transform):
    encoded = transform.encode(bytes(1000))
    assert transform.decode(encoded, 1000) == bytes(1000)
    with pytest.raises(TooLarge):
        transform.decode(encoded, 999)


@pytest.mark.parametrize("transform", BUILT_IN, ids=repr)
def test_damage_never_decodes_to_other_bytes_and_is_never_a_wrong_key(transform):
    data = random.Random(3).randbytes(40) * 3
    encoded = transform.encode(data)
    number = int.from_bytes(encoded)
    for bit in range(len(encoded) * 8):
        try:
            assert transform.decode((number ^ 1 << bit).to_bytes(len(encoded)), 1 << 20) == data
            assert not isinstance(transform, Encrypt)
        except CorruptData:
            continue
    for end in range(1, len(encoded)):
        with pytest.raises(CorruptData):
            transform.decode(encoded[:end], 1 << 20)


def test_encrypted_files_show_nothing_and_never_repeat(tmp_path):
    saved(tmp_path, Json(), [Encrypt(KEY)]).save("slot")
    now, before = ((tmp_path / each / "gold.json.enc").read_bytes() for each in ("slot", "_backup/slot_0001"))
    assert now != before
    assert b"1234567" not in now
    assert b"gold" not in (tmp_path / "slot/metadata.json.enc").read_bytes()
    assert repr(Encrypt(KEY)) == "Encrypt(<key>)"


@pytest.mark.parametrize("editable", [False, True])
@pytest.mark.parametrize("donor", ["slot/gold.bin.enc", "_backup/slot_0001/gems.bin.enc"])
def test_encrypted_files_cannot_be_swapped_unnoticed(donor, editable, tmp_path):
    saved(tmp_path, Binary(), [Encrypt(KEY)])
    saves, _, gems = game(tmp_path, Binary(), [Encrypt(KEY)], editable=editable)
    saves.load("slot")
    gems.value = 0
    saves.save("slot")
    (tmp_path / "slot/gems.bin.enc").write_bytes((tmp_path / donor).read_bytes())
    assert saves.try_load("slot").status is Status.CORRUPT_DATA
    assert gems.value == 0


@pytest.mark.parametrize("transforms", [[Encrypt(OTHER_KEY)], [], [Zstd()]], ids=["wrong", "lost", "lost too"])
def test_a_wrong_or_lost_key_never_looks_like_an_empty_slot(transforms, any_store):
    saved(any_store, Json(), [Encrypt(KEY)]).save("slot")
    saves, *_ = game(any_store, Json(), transforms)
    assert saves.exists("slot")
    assert saves.slots() == ["slot"]
    assert [line.status for line in saves.overview()] == [Status.WRONG_KEY]
    for call in (saves.save, saves.info, saves.read, lambda slot: saves.load(slot, missing_ok=True, fallback=True)):
        with pytest.raises(WrongKey):
            call("slot")
    saves, gold, _ = game(any_store, Json(), [Encrypt(KEY)])
    saves.load("slot")
    assert gold.value == 1_234_567


@pytest.mark.parametrize("new", KEYLESS, ids=repr)
@pytest.mark.parametrize("old", KEYLESS, ids=repr)
def test_keyless_formats_read_each_other_and_leave_no_old_file(old, new, tmp_path):
    saved(tmp_path / "switched", *old)
    saved(tmp_path / "fresh", *new)
    saves, gold, _ = game(tmp_path / "switched", *new)
    saves.load("slot")
    saves.save("slot")
    assert gold.value == 1_234_567
    assert names_in(tmp_path / "switched/slot") == names_in(tmp_path / "fresh/slot")
    assert saves.load("slot", backup=1).ok


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ([], [Encrypt(KEY)], Status.WRONG_KEY),
        ([Encrypt(KEY)], [], Status.WRONG_KEY),
        ([Encrypt(OTHER_KEY)], [Encrypt(KEY)], Status.WRONG_KEY),
        ([Xor()], [], Status.CORRUPT_DATA),
        ([Xor(1)], [Xor(2)], Status.CORRUPT_DATA),
    ],
    ids=["start encrypting", "stop encrypting", "change keys", "custom", "custom with one suffix"],
)
def test_other_formats_are_read_only_if_listed(old, new, status, tmp_path):
    saved(tmp_path, Json(), old)
    assert game(tmp_path, Json(), new)[0].try_load("slot").status is status
    game(tmp_path, Json(), new, also_read=[(Json(), old)])[0].upgrade("slot")
    saves, gold, _ = game(tmp_path, Json(), new)
    saves.load("slot")
    assert gold.value == 1_234_567


def test_damage_under_a_listed_key_is_not_taken_for_a_wrong_key(tmp_path):
    saved(tmp_path, Json(), [Encrypt(OTHER_KEY)])
    path = tmp_path / "slot/metadata.json.enc"
    path.write_bytes(path.read_bytes()[:-1])
    saves, *_ = game(tmp_path, Json(), [Encrypt(KEY)], also_read=[(Json(), [Encrypt(OTHER_KEY)])])
    assert saves.try_load("slot").status is Status.CORRUPT_DATA


@pytest.mark.parametrize(
    ("method", "function", "words"),
    [
        ("encode", lambda data: 1 / 0, "ZeroDivisionError"),
        ("encode", lambda data: 5, "TypeError"),
        ("decode", lambda data, max_bytes: data, "does not undo"),
    ],
)
def test_a_broken_transform_fails_the_save_and_keeps_the_old_one(method, function, words, tmp_path):
    transform = Xor()
    saves = saved(tmp_path, Json(), [transform])
    setattr(transform, method, function)
    with pytest.raises(ProviderFailed, match=words):
        saves.save("slot")
    assert game(tmp_path, Json(), [Xor()])[0].load("slot").info.generation == 1


def test_a_transform_that_raises_on_load_is_corrupt_data(tmp_path):
    transform = Xor()
    saves = saved(tmp_path, Json(), [transform])
    transform.decode = lambda data, max_bytes: {}["header"]
    with pytest.raises(CorruptData, match=r"metadata\.json\.xor: the transform \.xor refused it \(KeyError"):
        saves.load("slot")


@pytest.mark.parametrize(
    "make",
    [
        lambda: Encrypt("a password that is 32 chars long"),
        lambda: Encrypt(bytes(16)),
        lambda: Gzip(10),
        lambda: Gzip(1.0),
        lambda: Zstd(23),
        lambda: Json(indent="\t"),
        lambda: SaveManager("saves", serializer=Binary),
        lambda: SaveManager("saves", transforms=[Gzip]),
        lambda: SaveManager("saves", transforms=Gzip()),
        lambda: SaveManager("saves", transforms=[type("Odd", (Xor,), {"suffix": "/x"})()]),
    ],
)
def test_a_mistake_in_a_format_shows_at_once(make):
    with pytest.raises(InvalidRequest):
        make()


WITHOUT_CRYPTOGRAPHY = """
import sys
sys.modules["cryptography"] = None
from longsave import *
for use in (Encrypt, signing.keypair, lambda key: signing.sign(b"", key), lambda key: Verifier(key, subject="a")):
    try:
        use(bytes(32))
    except SaveError as error:
        print(isinstance(error, ImportError), "longsave[crypto]" in str(error))
"""


def test_without_the_crypto_extra_the_error_names_it():
    assert subprocess.check_output([sys.executable, "-c", WITHOUT_CRYPTOGRAPHY]).split() == [b"True"] * 8
