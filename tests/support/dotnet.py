"""Turns the description of a save that .NET wrote (its expected.json) into Python types and values."""

import dataclasses
import enum
import gzip
import json
import re
import shutil
import stat
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

from longsave import Gzip, Json, Migration, SaveManager, Schema

CASES = Path(__file__).resolve().parents[2].parent / "shared" / "workes-saves"

SCALARS = {
    **dict.fromkeys(["Byte", "Int32", "Int64", "UInt64"], int),
    **dict.fromkeys(["Single", "Double"], float),
    **dict.fromkeys(["DateTime", "DateTimeOffset"], datetime),
    "Boolean": bool,
    "Char": str,
    "String": str | None,
    "Decimal": Decimal,
    "Guid": UUID,
    "TimeSpan": timedelta,
    "Byte[]": bytes,
}
SPELLED = {
    "float": float,
    "double": float,
    "decimal": Decimal,
    "DateTime": lambda text: datetime.fromisoformat(re.sub(r"(\.\d{6})\d", r"\1", text)),
    "DateTimeOffset": lambda text: datetime.fromisoformat(re.sub(r"(\.\d{6})\d", r"\1", text)),
    "TimeSpan.Ticks": lambda ticks: timedelta(microseconds=ticks // 10),
    "Guid": UUID,
    "bytes.hex": bytes.fromhex,
}
FORMATS = {"pretty": {}, "compact": {"serializer": Json(indent=None)}, "gzip": {"transforms": [Gzip()]}}


def snake(name):
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def generic_parts(csharp):
    name, _, arguments = csharp.removesuffix(">").partition("<")
    return name, arguments.split(",") if arguments else []


def writable_copy(name, to):
    """The originals may be read-only, and a plain copy would keep that."""
    root = Path(shutil.copytree(CASES / name, to))
    for path in (root, *root.rglob("*")):
        path.chmod(path.stat().st_mode | stat.S_IWUSR)
    return root


class Case:
    """One folder of saves, copied to `root`, with the classes that a Python port of its game would declare."""

    def __init__(self, name, root):
        self.root = writable_copy(name, root / name)
        self.expected = json.loads((self.root / "expected.json").read_text(encoding="utf-8"))
        self.declared, self.classes = self.expected["csharp_types"], {}

    def type_of(self, csharp):
        name, arguments = generic_parts(csharp)
        inner = tuple(str if argument == "String" else self.type_of(argument) for argument in arguments)
        if name == "Nullable":
            return inner[0] | None
        if inner:
            return {"List": list, "Dictionary": dict, "ValueTuple": tuple}[name][inner]
        if name not in SCALARS and name not in self.classes:
            self.classes[name] = self._declare(name, self.declared[name])
        return SCALARS.get(name) or self.classes[name]

    def _declare(self, name, members):
        if all(isinstance(value, int) for value in members.values()):
            base = enum.Flag if "None" in members else enum.Enum
            return base(name, {snake(member).upper(): value for member, value in members.items()})
        return dataclasses.make_dataclass(name, [(snake(member), self.type_of(t)) for member, t in members.items()])

    def value_of(self, csharp, value):
        name, arguments = generic_parts(csharp)
        if name == "List":
            return [self.value_of(arguments[0], item) for item in value]
        if name == "Dictionary":
            return {self._key(arguments[0], key): self.value_of(arguments[1], item) for key, item in value.items()}
        if name == "ValueTuple":
            return tuple(map(self.value_of, arguments, value.values()))
        if not isinstance(value, dict):
            return value
        if "$type" in value:
            return (self.type_of(name) if value["$type"] == "enum" else SPELLED[value["$type"]])(value["value"])
        return self.type_of(name)(*(self.value_of(t, value[member]) for member, t in self.declared[name].items()))

    def _key(self, csharp, text):
        if csharp in self.declared:
            return self.type_of(csharp)(self.declared[csharp][text])
        return text if csharp == "String" else int(text)

    def schema_of(self, described, *, bump=0, migrations=()):
        """With `bump`, the schema is one version on, through a step that changes nothing."""
        annotation, version = self.type_of(described["csharp_type"]), described["schema_version"]
        return Schema(
            annotation | None if described["value"] is None else annotation,
            version=version + bump,
            migrations=[*migrations, Migration(version, lambda data: None)] if bump else migrations,
            naming="pascal",
            allow_nan=True,
        )

    def manager(self, **options):
        return SaveManager(
            self.root, **{"backups": self.expected["max_backups"], **FORMATS[self.expected["format"]], **options}
        )

    def saves(self):
        """Each slot or backup that can be asked for, and what it holds once an interrupted save is settled."""
        for folder, described in self.expected["folders"].items():
            if backup := re.fullmatch(r"_backup/(.+)_(\d{4})", folder):
                yield backup[1], int(backup[2]), described
            elif not self.expected["case"].startswith("interrupted"):
                yield folder, None, described
        if self.expected["case"].startswith("interrupted"):
            yield "slot-1", None, self.expected["after_load"]


def exactly(value):
    """A form in which NaN equals itself, and 0.0 and -0.0, 1 and 1.0, and one moment in two offsets all differ."""
    if dataclasses.is_dataclass(value):
        return type(value), exactly(vars(value))
    if isinstance(value, dict):
        return [(exactly(key), exactly(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [exactly(item) for item in value]
    return type(value), value if isinstance(value, Decimal) else repr(value)


def data_for_dotnet(path):
    raw = path.read_bytes()
    return json.loads(gzip.decompress(raw) if path.suffix == ".gz" else raw)["Data"]


def save_as_dotnet(folder, providers, *, gzipped=False, **changes):
    """It replaces the whole folder, and takes three members from the metadata that was there."""
    extension, now = ".json.gz" if gzipped else ".json", datetime.now(UTC).isoformat()
    old = data_for_dotnet(folder / f"metadata{extension}") if folder.exists() else {"SaveId": "1", "CreatedAtUtc": now}
    metadata = {name: old.get(name) for name in ("SaveId", "CreatedAtUtc", "SerializerMetadata")}
    manifest = [{"SaveKey": key, "SchemaVersion": 1, "FileName": key + extension} for key in providers]
    metadata |= {"LastWrittenAtUtc": now, "ProviderManifest": manifest, **changes}
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, data in {**providers, "metadata": metadata}.items():
        raw = json.dumps({"SchemaVersion": 1, "Data": data}).encode()
        (folder / (name + extension)).write_bytes(gzip.compress(raw) if gzipped else raw)
