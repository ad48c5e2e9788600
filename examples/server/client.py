"""Plays one short session: `python client.py rook --port 8750`.

It has no credentials for the server's store, and no key. It keeps the sealed hero and hands it back.
"""

import argparse
import socket
import sys
import uuid

import msgspec
from messages import Checkpoint, Confirm, Give, Hunt, Join, Leave, Reply, Request

from longsave import SaveError, ZipStore


class Refused(Exception):
    pass


class Connection:
    def __init__(self, port: int) -> None:
        with socket.create_connection(("127.0.0.1", port), timeout=60) as link:
            self._lines = link.makefile("rwb")

    def close(self) -> None:
        self._lines.close()

    def ask(self, request: Request, tries: int = 3) -> Reply:
        """Every request is safe to send again, which is what STORE_FAILED calls for."""
        self._lines.write(msgspec.json.encode(request) + b"\n")
        self._lines.flush()
        if not (line := self._lines.readline()):
            raise ConnectionError("the server hung up")
        reply = msgspec.json.decode(line, type=Reply)
        if reply.error is None:
            return reply
        if reply.error.startswith("STORE_FAILED") and tries > 1:
            return self.ask(request, tries - 1)
        raise Refused(reply.error)


def play(server: Connection, disk: ZipStore, name: str, hunts: int, tip: str | None) -> Reply:
    held = disk.read(name, max_bytes=32_000)
    server.ask(Join(name, held and dict(held.files)))
    for _ in range(hunts):
        server.ask(Hunt(uuid.uuid4().hex))
    disk.commit(name, server.ask(Checkpoint()).save, expected=held and held.token, backups=0)
    reply = server.ask(Confirm())
    if tip is not None:
        reply = server.ask(Give(uuid.uuid4().hex, tip, 5))
    server.ask(Leave())
    return reply


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="lower-case letters and digits")
    parser.add_argument("--port", type=int, default=8750)
    parser.add_argument("--hunts", type=int, default=3)
    parser.add_argument("--tip", metavar="NAME", help="a player to give 5 gold to")
    parser.add_argument("--folder", default="heroes", help="where the sealed save is kept")
    options = parser.parse_args()
    try:
        reply = play(Connection(options.port), ZipStore(options.folder), options.name, options.hunts, options.tip)
    except (Refused, SaveError, OSError) as error:
        sys.exit(f"Cannot play. {error}")
    print(f"{options.name} has {reply.gold} gold and {reply.kills} kills.")


if __name__ == "__main__":
    main()
