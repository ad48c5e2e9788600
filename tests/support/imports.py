"""Importing a file into a store in memory, and the classes of a game's earlier release."""

import pickle
import sys
import textwrap
import types
from contextlib import contextmanager

from longsave import MemoryStore, SaveManager


def imported(raw, schema, *, kind="pickle", version=1, **options):
    """What loading the imported save gives."""
    saves = SaveManager(MemoryStore(), **options)
    saves.track("state", schema, default=lambda: None)
    getattr(saves, f"import_{kind}")(raw, "slot", "state", version=version)
    return saves.read("slot")["state"]


@contextmanager
def release(source, name="old_release"):
    """A module that is gone again afterwards."""
    module = sys.modules[name] = types.ModuleType(name)
    prelude = "import enum\nfrom dataclasses import *\nfrom decimal import Decimal\nfrom typing import *\n"
    try:
        exec(prelude + textwrap.dedent(source), vars(module))
        yield module
    finally:
        del sys.modules[name]


def pickled_by(source):
    """The `state` that this source makes."""
    with release(source) as module:
        return pickle.dumps(module.state)
