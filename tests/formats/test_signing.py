import itertools
import shutil

import pytest
from support.blobs import edit_metadata

from longsave import (
    BadSignature,
    Binary,
    InvalidRequest,
    ProviderFailed,
    SaveManager,
    Seal,
    Status,
    Verifier,
    Zstd,
)
from longsave.signing import keypair, seal, sign, verify

# RFC 8032, section 7.1: secret key, public key, message, signature.
VECTORS = [
    (
        "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60",
        "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a",
        "",
        "e5564300c360ac729086e2cc806e828a84877f1eb8e5d974d873e06522490155"
        "5fb8821590a33bacc61e39701cf9b46bd25bf5f0595bbe24655141438e7a100b",
    ),
    (
        "4ccd089b28ff96da9db6c346ec114e0f5b8a319f35aba624da8cf6ed4fb8a6fb",
        "3d4017c3e843895a92b70aa74d1b7ebc9c982ccf2ec4968cc0cd55f12af4660c",
        "72",
        "92a009a9f0d4cab8720e820b5f642540a2b27b5416503f8fb3762223ebdb69da"
        "085ac1e43e15996e458f3613d0f11d8c387b2eaeb4302aeeb00d291612bb0c00",
    ),
    (
        "c5aa8df43f9f837bedb7442f31dcb7b166d38535076f094b85ce3a2e0b4458f7",
        "fc51cd8e6218a1a38da47ed00230f0580816ed13ba3303ac5deb911548908025",
        "af82",
        "6291d657deec24024827e69c3abe01a30ce548a284743a445e3680d7db5ac3ac"
        "18ff9b538d16f290ae67f760984dc6594a7c15e9716ed28dc027beceea1ec40a",
    ),
]
SERVER = keypair(bytes(range(32)))


@pytest.mark.parametrize("vector", VECTORS, ids=["1", "2", "3"])
def test_ed25519_matches_rfc_8032(vector):
    secret, public, message, signature = map(bytes.fromhex, vector)
    assert keypair(secret).public == public
    assert sign(message, secret) == signature
    assert verify(message, signature, public)
    assert not verify(message + b"!", signature, public)
    assert not verify(message, signature[:-1], public)
    assert not verify(message, signature, SERVER.public)


def test_new_key_pairs_differ_and_do_not_print_their_secret():
    pair = keypair()
    assert pair.secret != keypair().secret
    assert verify(b"a", sign(b"a", pair.secret), pair.public)
    assert repr(pair.secret) not in repr(pair)


@pytest.mark.parametrize(
    "call",
    [
        lambda: keypair(b"short"),
        lambda: sign("text", SERVER.secret),
        lambda: sign(b"", SERVER),
        lambda: verify(b"", "00", SERVER.public),
        lambda: seal(b"short", SERVER.secret, sequence=1, subject="a"),
        lambda: seal(bytes(32), SERVER.secret, sequence=-1, subject="a"),
        lambda: seal(bytes(32), SERVER.secret, sequence=1, subject="\ud800"),
        lambda: Seal(1, "a", "00ff"),
        lambda: Verifier(SERVER.public, subject=42),
        lambda: Verifier(SERVER.public.hex(), subject="a"),
    ],
)
def test_bad_arguments_are_invalid_requests(call):
    with pytest.raises(InvalidRequest):
        call()


def signer(subject="wren", secret=SERVER.secret):
    sequences = itertools.count(1)
    return lambda digest: seal(digest, secret, sequence=next(sequences), subject=subject)


def game(store, **options):
    saves = SaveManager(store, **options)
    saves.register_menu(str, lambda: "the cellar")
    return saves, saves.track("gold", int, default=lambda: 10)


def checking(store, min_sequence=0, **options):
    return game(store, verifier=Verifier(SERVER.public, subject="wren", min_sequence=min_sequence), **options)


def test_a_sealed_save_loads_from_any_store(any_store):
    saves, gold = game(any_store, signer=signer(), serializer=Binary(), transforms=[Zstd()])
    gold.value = 25
    info = saves.save("slot")
    assert (info.seal.sequence, info.seal.subject) == (1, "wren")
    saves, gold = checking(any_store, 1)
    assert saves.load("slot").info.seal == info.seal
    assert gold.value == 25


EDITS = {
    "menu": lambda metadata: metadata["ApplicationMetadata"].update(Data="the throne"),
    "menu version": lambda metadata: metadata["ApplicationMetadata"].update(SchemaVersion=2),
    "key": lambda metadata: metadata["ProviderManifest"][0].update(SaveKey="debt"),
    "provider version": lambda metadata: metadata["ProviderManifest"][0].update(SchemaVersion=2),
    "provider removed": lambda metadata: metadata["ProviderManifest"].clear(),
    "save version": lambda metadata: metadata.update(SaveVersion=2),
    "serializer metadata": lambda metadata: metadata["SerializerMetadata"]["Global"].update(a="b"),
    "sequence": lambda metadata: metadata["Seal"].update(Sequence=99),
    "seal removed": lambda metadata: metadata.update(Seal=None),
}


@pytest.mark.parametrize("name", EDITS)
def test_a_seal_covers_the_whole_manifest(name, tmp_path):
    game(tmp_path, signer=signer())[0].save("slot")
    edit_metadata(tmp_path / "slot", lambda metadata: None)
    assert checking(tmp_path)[0].load("slot").ok
    edit_metadata(tmp_path / "slot", EDITS[name])
    saves, _ = checking(tmp_path)
    assert saves.try_load("slot").status is Status.BAD_SIGNATURE
    with pytest.raises(BadSignature):
        saves.read_menu("slot")


@pytest.mark.parametrize("editable", [False, True])
@pytest.mark.parametrize("checksums_mended", [False, True])
def test_a_changed_save_is_refused(checksums_mended, editable, tmp_path):
    game(tmp_path, signer=signer())[0].save("slot")
    path = tmp_path / "slot/gold.json"
    path.write_bytes(path.read_bytes().replace(b"10", b"9999"))
    if checksums_mended:
        edit_metadata(tmp_path / "slot", lambda metadata: None)
    saves, gold = checking(tmp_path, editable=editable)
    assert saves.try_load("slot").status is Status.BAD_SIGNATURE
    assert gold.value == 10


@pytest.mark.parametrize(
    ("sealing", "words"),
    [(None, "not sealed"), (signer("rook"), "sealed for 'rook'"), (signer(secret=bytes(32)), "another key")],
    ids=["unsigned", "another player's", "forged"],
)
def test_a_save_that_the_server_did_not_seal_for_this_player_is_refused(sealing, words, tmp_path):
    game(tmp_path, signer=sealing)[0].save("slot")
    with pytest.raises(BadSignature, match=words):
        checking(tmp_path)[0].load("slot", missing_ok=True, fallback=True)


def test_another_players_seal_cannot_be_relabelled(tmp_path):
    game(tmp_path, signer=signer("rook"))[0].save("slot")
    edit_metadata(tmp_path / "slot", lambda metadata: metadata["Seal"].update(Subject="wren"))
    assert checking(tmp_path)[0].try_load("slot").status is Status.BAD_SIGNATURE


def test_a_rolled_back_save_is_refused_by_every_way_in(tmp_path):
    saves, _ = game(tmp_path, signer=signer())
    saves.save("slot")
    saves.save("slot")
    shutil.copytree(tmp_path / "_backup/slot_0001", tmp_path / "old")
    saves, _ = checking(tmp_path, 2)
    assert saves.load("slot").ok
    for call in (saves.load, saves.read, saves.info, saves.upgrade, lambda _: saves.load("slot", backup=1)):
        with pytest.raises(BadSignature, match="rolled back"):
            call("old")
    (tmp_path / "slot/gold.json").write_bytes(b"{")
    assert not saves.try_load("slot", fallback=True).ok
    assert checking(tmp_path, 1)[0].load("slot", fallback=True).backup == 1


def test_a_sealed_save_is_not_rewritten_without_a_signer_but_can_be_copied(tmp_path):
    game(tmp_path, signer=signer())[0].save("slot")
    for saves, _ in (game(tmp_path, serializer=Binary()), checking(tmp_path, serializer=Binary())):
        saves.load("slot")
        for call in (saves.save, saves.upgrade):
            with pytest.raises(BadSignature, match="signer"):
                call("slot")
    saves.copy("slot", "copy")
    assert saves.load("copy").info.seal == saves.load("slot").info.seal


@pytest.mark.parametrize(
    ("broken", "error"),
    [(lambda digest: 1 / 0, ProviderFailed), (lambda digest: digest, ProviderFailed), (signer("rook"), BadSignature)],
    ids=["raises", "returns no seal", "seals for another"],
)
def test_a_signer_that_fails_leaves_the_old_save(broken, error, tmp_path):
    checking(tmp_path, signer=signer())[0].save("slot")
    saves, _ = checking(tmp_path, signer=broken)
    with pytest.raises(error):
        saves.save("slot")
    assert saves.load("slot").info.generation == 1


@pytest.mark.parametrize("change", [{"Sequence": -1}, {"Sequence": "1"}, {"Signature": "xyz"}, {"Subject": None}])
def test_a_malformed_seal_is_corrupt_data(change, tmp_path):
    game(tmp_path, signer=signer())[0].save("slot")
    edit_metadata(tmp_path / "slot", lambda metadata: metadata["Seal"].update(change))
    assert checking(tmp_path)[0].try_load("slot").status is Status.CORRUPT_DATA
