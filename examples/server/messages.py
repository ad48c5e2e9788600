"""What the client and the server say to each other, as a line of JSON each."""

from typing import Annotated

from msgspec import Meta, Struct

Name = Annotated[str, Meta(pattern=r"^[a-z0-9]{1,20}\Z")]
Id = Annotated[str, Meta(max_length=40)]
Files = dict[str, bytes]


class Join(Struct, tag=True):
    """The first request. `save` is the hero that the player holds, if there is one."""

    name: Name
    save: Files | None = None


class Hunt(Struct, tag=True):
    """The client makes up `id`. A hunt that is sent again with the same one pays once."""

    id: Id


class Give(Struct, tag=True):
    """Pays another player, who may be on any server or on none. Like a hunt, it counts once for each `id`."""

    id: Id
    to: Name
    gold: Annotated[int, Meta(ge=1)]


class Checkpoint(Struct, tag=True):
    """Asks for the hero as a sealed save."""


class Confirm(Struct, tag=True):
    """The last checkpoint is on the player's disk."""


class Leave(Struct, tag=True):
    """Once this is answered, the player can join any server. Hanging up does the same, a moment later."""


Request = Join | Hunt | Give | Checkpoint | Confirm | Leave


class Reply(Struct, omit_defaults=True):
    gold: int = 0
    kills: int = 0
    save: Files | None = None
    error: str | None = None
