"""Small saves for testing a store without a manager."""

import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from longsave.errors import Conflict, SaveError, StoreFailed

ROOMY = 1 << 30


def files(value):
    """A save that holds `value` in both of its files, so that a mixed one shows."""
    return {"metadata.json": f"{value}|{uuid.uuid4()}".encode(), "player.json": str(value).encode()}


def read(store, slot, copy=None, **options):
    return store.read(slot, copy, **{"max_bytes": ROOMY} | options)


def value_in(stored):
    assert stored.problem is None
    assert stored.files["metadata.json"].rpartition(b"|")[0] == stored.files["player.json"]
    return stored.files["player.json"].decode()


def save(store, slot, *values, backups=2, keep_as=None):
    """Commit each value in turn over whatever is there, and return the last token."""
    stored = read(store, slot)
    token = stored and stored.token
    for value in values:
        token = store.commit(slot, files(value), expected=token, backups=backups, keep_as=keep_as)
    return token


def copies(store, slot):
    """The value in every copy of the slot."""
    found = {copy: read(store, slot, copy) for copy in store.history(slot)}
    if current := read(store, slot):
        found[None] = current
    return {copy: value_in(stored) for copy, stored in found.items()}


def add_one(store, slot):
    while True:
        stored = read(store, slot)
        total = int(value_in(stored)) + 1 if stored else 1
        try:
            store.commit(slot, files(total), expected=stored and stored.token, backups=2)
            return total
        except Conflict:
            continue


def at_once(function, arguments):
    """Call `function` with each argument, on threads that start together. Gives results and SaveErrors."""
    arguments = list(arguments)
    start = threading.Barrier(len(arguments))

    def call(argument):
        start.wait()
        try:
            return function(argument)
        except SaveError as error:
            return error

    with ThreadPoolExecutor(len(arguments)) as threads:
        return list(threads.map(call, arguments))


def failing(call, words=""):
    """The `StoreFailed` that `call` raises. It is repeated while a busy machine makes it fail for other reasons."""
    deadline = time.monotonic() + 60
    while True:
        try:
            call()
        except StoreFailed as error:
            if words in str(error):
                return error
            if time.monotonic() > deadline:
                raise
        else:
            raise AssertionError("the call did not fail")


def persistently(call):
    """For a store with a short timeout, on a machine that may be busy."""
    deadline = time.monotonic() + 60
    while True:
        try:
            return call()
        except StoreFailed:
            if time.monotonic() > deadline:
                raise
