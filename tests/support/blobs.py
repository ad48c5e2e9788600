"""Blobs and saves made from their description in docs/formats.md, with the right checksums around any content."""

import hashlib
import json
import zlib

import msgpack

VALUES, PACKED, CODED, BLOCK, MIXED, NAMED, REFS, RUN, TABLES, PLAIN, NOTED = range(11)
OBJECT, ROW, LIST, MAP, PAIRS, SAME = range(6)
HIDDEN, INLINE, WRAPPED = range(3)


def framed(raw, format=1):
    head = b"\xc1LS" + bytes([format, 1])
    return head + zlib.crc32(head + raw).to_bytes(4, "little") + raw


def blob_of(body):
    return framed(msgpack.packb(body))


def listed(length, column):
    return [BLOCK, LIST, length, [column]]


def checksum_of(metadata):
    covered = {key: value for key, value in metadata.items() if key != "Checksum"}
    return hashlib.sha256(json.dumps(covered, separators=(",", ":")).encode()).hexdigest()


def edit_metadata(folder, edit):
    """Change a JSON save's metadata as a cheat would, checksums and all."""
    path = folder / "metadata.json"
    envelope = json.loads(path.read_bytes())
    metadata = envelope["Data"]
    for entry in metadata["ProviderManifest"]:
        data = json.loads((folder / entry["FileName"]).read_bytes())
        entry["Sha256"] = hashlib.sha256(json.dumps(data, separators=(",", ":")).encode()).hexdigest()
    edit(metadata)
    metadata["Checksum"] = checksum_of(metadata)
    path.write_bytes(json.dumps(envelope).encode())
