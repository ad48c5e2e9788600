"""A reader written from docs/formats.md, with nothing of longsave or msgspec. It trusts its input."""

import base64
import gzip
import hashlib
import hmac
import json
import struct
import sys
import zipfile
import zlib
from itertools import islice

import msgpack
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

EXTENSIONS = {
    1: lambda data: int.from_bytes(data, "little", signed=True),
    2: lambda data: data.decode("utf-8", "surrogatepass"),
    3: float,
}

BESIDE_METADATA = ("metadata.ancestry", "metadata.chunks")


def sha256(*parts):
    return hashlib.sha256(b"".join(parts)).digest()


def hash_of_json(tree):
    return sha256(json.dumps(tree, separators=(",", ":")).encode())


def read_save(path, key=None):
    """The metadata, and each provider's plain data, with every checksum verified."""
    if path.is_dir():
        files = {file.name: file.read_bytes() for file in path.iterdir()}
    else:
        with zipfile.ZipFile(path) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    (name,) = [name for name in files if name.startswith("metadata.") and name not in BESIDE_METADATA]
    _, extension, *suffixes = name.split(".")

    def read(name):
        raw = files[name]
        for suffix in reversed(suffixes):
            raw = {"gz": gzip.decompress, "zst": zstd.decompress, "enc": lambda raw: decrypt(raw, key)}[suffix](raw)
        return (raw, read_blob(raw)[1]) if extension == "bin" else (compact(raw), link(json.loads(raw)["Data"]))

    metadata = read(name)[1]
    assert metadata["Format"] == 1
    assert metadata["Checksum"] == hash_of_json({k: v for k, v in metadata.items() if k != "Checksum"}).hex()
    providers = {}
    for entry in metadata["ProviderManifest"]:
        canonical, providers[entry["SaveKey"]] = read(entry["FileName"])
        assert sha256(canonical).hex() == entry["Sha256"]
    return metadata, providers


def compact(text):
    kept, in_string, escaped = bytearray(), False, False
    for byte in text.removeprefix(b"\xef\xbb\xbf"):
        if in_string or byte not in b" \t\r\n":
            kept.append(byte)
        in_string ^= byte == ord('"') and not escaped
        escaped = byte == ord("\\") and not escaped
    return bytes(kept)


def decrypt(raw, key):
    header, nonce = raw[:28], raw[4:16]
    assert header[:4] == b"LSE1"
    assert header[24:] == zlib.crc32(header[:24]).to_bytes(4, "little")
    assert header[16:24] == hmac.digest(key, b"longsave key check" + nonce, "sha256")[:8]
    return AESGCM(key).decrypt(nonce, raw[28:], header)


def check_seal(metadata, public):
    menu, notes, seal = metadata["ApplicationMetadata"], metadata["SerializerMetadata"], metadata["Seal"]
    digest = hash_of_json(
        [
            "longsave manifest 1",
            metadata["SaveVersion"],
            sorted([each["SaveKey"], each["SchemaVersion"], each["Sha256"]] for each in metadata["ProviderManifest"]),
            menu and [menu["SchemaVersion"], menu["Data"]],
            [sorted(notes["Global"].items()), sorted((k, sorted(v.items())) for k, v in notes["Providers"].items())],
        ]
    )
    statement = b"longsave seal 1\0" + digest + seal["Sequence"].to_bytes(8, "big") + seal["Subject"].encode()
    Ed25519PublicKey.from_public_bytes(public).verify(bytes.fromhex(seal["Signature"]), statement)


def link(tree):
    if not isinstance(tree, dict) or "$root" not in tree:
        return tree
    shared = [type(node)() for node in tree["$shared"]]

    def unescaped(text):
        return text.encode().decode("unicode_escape")

    def linked(node):
        match node:
            case {"$ref": number}:
                return shared[number]
            case {"$int": digits}:
                return int(digits, 16)
            case {"$text": text}:
                return unescaped(text)
            case dict():
                return {unescaped(k[6:]) if k.startswith("$text:") else k: linked(v) for k, v in node.items()}
            case list():
                return [linked(item) for item in node]
        return node

    fill(shared, map(linked, tree["$shared"]))
    return linked(tree["$root"])


def fill(shells, contents):
    for shell, content in zip(shells, contents, strict=True):
        shell.update(content) if isinstance(shell, dict) else shell.extend(content)


def read_blob(blob, show_hidden=False, codes=None):
    """The version and the plain data. Each code, form, tag and packed type that is met is added to `codes`."""
    assert blob[:4] == b"\xc1LS\x01"
    end = next(index for index in range(4, 9) if blob[index] < 0x80) + 1
    version = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(blob[4:end]))
    assert blob[end : end + 4] == zlib.crc32(blob[:end] + blob[end + 4 :]).to_bytes(4, "little")
    codes = set() if codes is None else codes

    def extension(code, data):
        codes.add(("extension", code))
        return EXTENSIONS[code](data)

    return version, Body(show_hidden, codes).read(msgpack.unpackb(blob[end + 4 :], ext_hook=extension))


class Body:
    def __init__(self, show_hidden, codes):
        self.show_hidden, self.codes, self.tables = show_hidden, codes, []

    def read(self, body):
        self.codes.update(body[:1] if isinstance(body, list) else ())
        match body:
            case [10, _, inner]:
                return self.read(inner)
            case [9, flat]:
                return link(flat)
            case [8, root, sizes, tables]:
                self.tables = list(map(self.shells, tables, sizes))
                for shells, table, size in zip(self.tables, tables, sizes, strict=True):
                    fill(shells, self.rows(table, size))
                return self.rows(root, 1)[0]
        return self.rows(body, 1)[0]

    def shells(self, table, size):
        match table:
            case [4, selectors, parts]:
                return [self.shells(parts[number], 1)[0] for number in self.rows(selectors, size)]
            case [3, 1 | 2, _, _]:
                return [[] for _ in range(size)]
        return [{} for _ in range(size)]

    def rows(self, column, n):
        self.codes.update(column[:1] if isinstance(column, list) else ())
        match column:
            case dict():
                return self.block(0, list(column), list(column.values()), {}, n)
            case [0, values]:
                return [self.rows(value, 1)[0] for value in values]
            case [1, letter, packed]:
                self.codes.add(letter)
                return list(struct.unpack(f"<{n}{letter}", packed))
            case [2, table, numbers]:
                return [self.rows(table[number], 1)[0] for number in self.rows(numbers, n)]
            case [3, form, shape, columns, *marks]:
                return self.block(form, shape, columns, marks[0] if marks else {}, n)
            case [4, selectors, parts]:
                chosen = self.rows(selectors, n)
                sources = [iter(self.rows(part, chosen.count(number))) for number, part in enumerate(parts)]
                return [next(sources[number]) for number in chosen]
            case [5, name, tag, inner]:
                return self.named(name, tag, self.rows(inner, n))
            case [6, table, numbers]:
                return [self.tables[table][number] for number in self.rows(numbers, n)]
            case [7, first]:
                return list(range(first, first + n))
            case bytes():
                return [base64.b64encode(column).decode()] * n
        return [column] * n

    def named(self, name, tag, rows):
        self.codes.add(("tag", tag))
        if tag == 1:
            for row in rows:
                row["$type"] = name
        return [{"$type": name, "$value": row} for row in rows] if tag == 2 or (tag == 0 and self.show_hidden) else rows

    def block(self, form, shape, columns, marks, n):
        self.codes.add(("form", form))
        if form in (0, 1, 5):
            cells = [self.rows(column, n) for column in columns]
            rows = [[column[index] for column in cells] for index in range(n)]
            if form == 0:
                return [marks | dict(zip(shape, row, strict=True)) for row in rows]
            return rows if form == 1 else [{"$value": row[0]} for row in rows]
        lengths = self.rows(shape, n)
        items = zip(*(self.rows(column, sum(lengths)) for column in columns), strict=True)
        rows = [list(map(list, islice(items, length))) for length in lengths]
        if form == 2:
            lists = [[item for (item,) in row] for row in rows]
            return [marks | {"$items": items} for items in lists] if marks else lists
        if form == 4 or self.show_hidden:
            return [marks | {"$pairs": row} for row in rows]
        return [marks | {escaped(str(key)): value for key, value in row} for row in rows]


def escaped(key):
    return "$" + key if isinstance(key, str) and key.startswith("$") else key


def digest(node):
    """Of plain data that was read with hidden names shown."""
    match node:
        case None | bool():
            return sha256(b"C", repr(node).encode())
        case int():
            return sha256(b"I", b"%x" % node)
        case float():
            return sha256(b"F", node.hex().encode())
        case str():
            return sha256(b"S", node.encode("utf-8", "surrogatepass"))
        case list():
            return sha256(b"L", *map(digest, node))
        case {"$type": "set" | "frozenset" as name, "$value": members}:
            return sha256(b"U", digest(name), *sorted(map(digest, members)))
        case {"$type": "collections.OrderedDict", "$value": inner}:
            return sha256(b"P", *entries(inner))
        case {"$value": inner, **others} if not others:
            return digest(inner)
    return sha256(b"O", *sorted(entries(node)))


def entries(node):
    for key, value in node.items():
        if key == "$pairs":
            yield from (digest(escaped(k)) + digest(v) for k, v in value)
        elif key in ("$unset", "$extra", "$defaulted"):
            yield digest(key) + sha256(b"U", *sorted(map(digest, value)))
        else:
            yield digest(key) + digest(value)
