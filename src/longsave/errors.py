"""Every way in which a save or a load can end."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, Self

Warn = Callable[[str], None]
"""Receives each warning for the game's developer."""


class Status(enum.Enum):
    """Why a call ended as it did. Branch on this; messages are for people and may change."""

    OK = "ok"
    NOT_FOUND = "not_found"
    BACKUPS_DISABLED = "backups_disabled"
    INVALID_REQUEST = "invalid_request"
    REGISTRATIONS_INVALID = "registrations_invalid"
    MISSING_PROVIDER_FILE = "missing_provider_file"
    CORRUPT_DATA = "corrupt_data"
    SCHEMA_MISMATCH = "schema_mismatch"
    MIGRATION_FAILED = "migration_failed"
    VERSION_TOO_NEW = "version_too_new"
    RECOVERY_FAILED = "recovery_failed"
    WRONG_KEY = "wrong_key"
    BAD_SIGNATURE = "bad_signature"
    TOO_LARGE = "too_large"
    CONFLICT = "conflict"
    STORE_FAILED = "store_failed"
    PROVIDER_FAILED = "provider_failed"


class Code(enum.StrEnum):
    """The cause of an error, where its status leaves several open."""

    OTHER = "other"
    """No more is known than the status says."""
    WRONG_TYPE = "wrong_type"
    """A value, or what is stored for it, is not of the declared type."""
    MISSING_FIELD = "missing_field"
    """The save lacks a field that has no default."""
    UNKNOWN_FIELD = "unknown_field"
    """The save has a field that the class does not have."""
    UNKNOWN_CLASS = "unknown_class"
    """The save names a class that the schema does not list."""
    UNKNOWN_MEMBER = "unknown_member"
    """The save names an enum member, a sentinel or another constant that is not there."""
    UNKNOWN_FUNCTION = "unknown_function"
    """The save names a function that the schema does not list."""
    UNKNOWN_CONTENT = "unknown_content"
    """The save names a content table, or an id in one, that is not there."""
    AMBIGUOUS = "ambiguous"
    """A stored name or value could mean more than one class or function."""
    CONTRACT = "contract"
    """A value breaks a constraint in its annotation, or its class's `__check__` refused it."""
    NAN = "nan"
    """A float is NaN where that is not allowed."""
    UNSAVABLE = "unsavable"
    """A value is of a kind that cannot be saved, such as a lambda or an open file."""
    UNLISTED = "unlisted"
    """A value could be saved if the schema listed its class or function."""
    SHARED = "shared"
    """An object in a chunk is also held outside that chunk, so it would load as two."""
    HOOK_FAILED = "hook_failed"
    """A converter, or a hook of one of the game's classes, raised."""
    BAD_TOKEN = "bad_token"
    """The service does not accept the player's token."""
    QUOTA = "quota"
    """The player has no more room on the service."""


class SaveError(Exception):
    """The base of every error that longsave raises. `status` says which kind it is, and `code` may say more.

    The message is the `places`, outermost first, then `problem`, then `hint`, which is the way out and may be empty.
    """

    status: Status

    def __init__(self, problem: str = "", *, hint: str = "", code: Code = Code.OTHER) -> None:
        super().__init__(f"{problem} {hint}" if hint else problem)
        self.problem, self.hint, self.code = problem, hint, code
        self.places: list[str] = []

    def within(self, place: str) -> Self:
        """Put `place` in front of the message, and return this error."""
        self.args, self.places = (f"{place}: {self}",), [place, *self.places]
        return self

    def add_hint(self, hint: str) -> None:
        """Add another way out to the end of the message."""
        self.args, self.hint = (f"{self} {hint}",), f"{self.hint} {hint}".lstrip()


class NotFound(SaveError):
    """Nothing at all is stored under that name."""

    status = Status.NOT_FOUND


class BackupsDisabled(SaveError):
    """A backup was asked of a manager made with `backups=0`."""

    status = Status.BACKUPS_DISABLED


class InvalidRequest(SaveError, ValueError):
    """An argument cannot be used: an unsafe slot name, a backup number out of range."""

    status = Status.INVALID_REQUEST


class RegistrationsInvalid(SaveError, ValueError):
    """A schema, a migration or a provider is declared wrongly. The game's code needs fixing."""

    status = Status.REGISTRATIONS_INVALID


class CorruptData(SaveError):
    """The stored bytes are not what was saved."""

    status = Status.CORRUPT_DATA


class MissingProviderFile(SaveError):
    """A file that belongs to the save is not there."""

    status = Status.MISSING_PROVIDER_FILE


class SchemaMismatch(SaveError):
    """A value does not fit its declared type or contract.

    `path` leads to it from the root (`entities[3].hp`). `record` and `field` name the nearest record
    that holds it, and are None where there is none. `name` is the stored name or id that has no meaning, if
    that is the cause. When a save is refused, `problems` has an error for each path, starting with this one's.
    """

    status = Status.SCHEMA_MISMATCH

    def __init__(
        self,
        problem: str,
        *,
        hint: str = "",
        code: Code = Code.OTHER,
        path: str = "",
        record: str | None = None,
        field: str | None = None,
        value: Any = None,
        name: Any = None,
    ) -> None:
        super().__init__(problem, hint=hint, code=code)
        self.name = name
        self.problems: list[SchemaMismatch] = []
        self.path = path
        self.record = record
        self.field = field
        self.value = value


class IdentityRefused(SchemaMismatch):
    """`durable.revive` met a record that has changed since it was suspended."""


class MigrationFailed(SaveError):
    """A migration step is missing, or raised."""

    status = Status.MIGRATION_FAILED


class VersionTooNew(SaveError):
    """A newer release of the game, or of longsave, wrote this."""

    status = Status.VERSION_TOO_NEW


class RecoveryFailed(SaveError):
    """An interrupted save left nothing that can safely be chosen. All of it is still there."""

    status = Status.RECOVERY_FAILED


class WrongKey(SaveError):
    """The save is encrypted with a key that this manager does not have."""

    status = Status.WRONG_KEY


class BadSignature(SaveError):
    """The save is changed, unsigned, rolled back or another player's."""

    status = Status.BAD_SIGNATURE


class TooLarge(SaveError):
    """The data goes past `Limits`."""

    status = Status.TOO_LARGE


class Conflict(SaveError):
    """Someone else changed the slot since it was read."""

    status = Status.CONFLICT


class LeaseConflict(Conflict):
    """The slot is leased to someone else, or the lease that was held here has ended. Reading again will not help."""


class StoreFailed(SaveError):
    """The disk or the server failed. Trying again is safe."""

    status = Status.STORE_FAILED


class ProviderFailed(SaveError):
    """The game's own code raised: a provider, a hook, a signer or a serializer."""

    status = Status.PROVIDER_FAILED


def out_of_memory() -> TooLarge:
    return TooLarge(
        "the data does not fit in memory.", hint="A lower Limits(max_memory=...) refuses such a file sooner."
    )


def as_save_error(error: Exception) -> SaveError:
    """What is not ours came from the game's own code, such as its store."""
    if isinstance(error, SaveError):
        return error
    if isinstance(error, MemoryError):
        return out_of_memory()
    failure = ProviderFailed(f"loading raised {describe(error)}")
    failure.__cause__ = error
    return failure


def restated(error: SaveError, message: str) -> SaveError:
    """An error with the same status, and without the traceback, which would keep all the loaded data alive."""
    kinds: list[type[SaveError]] = [cls for cls in type(error).__mro__ if cls.__module__ == __name__]
    return kinds[0](message, code=error.code)


def describe(error: BaseException) -> str:
    """Someone else's exception, as it is quoted in our messages."""
    return f"{type(error).__name__}: {error}"
