"""A player's devices, and a network between them and a store that can be cut at any request."""

from dataclasses import dataclass

from longsave import MemoryStore, SaveManager, Store, StoreFailed


@dataclass
class Menu:
    level: int


class Device:
    def __init__(self, store=None, **options):
        self.store, self.warnings = MemoryStore() if store is None else store, []
        self.saves = SaveManager(self.store, on_warning=self.warnings.append, **options)
        self.level = self.saves.track("level", int)
        self.saves.register_menu(Menu, lambda: Menu(self.level.value))

    def play(self, *levels, slot="slot"):
        """Continue, and save at each level."""
        self.saves.resume(slot)
        for level in levels:
            self.level.value = level
            self.saves.save(slot)
        return self

    def sync(self, remote, **options):
        """What was pushed, what was pulled, and the slots in conflict."""
        self.result = result = self.saves.sync(remote, **options)
        return result.pushed, result.pulled, [each.slot for each in result.conflicts]

    def held(self):
        return {slot: self.saves.read(slot)["level"] for slot in self.saves.slots()}

    def kept(self, slot="slot"):
        return [self.saves.read(name)["level"] for name in self.saves.kept(slot)]


class Link:
    """Stands for a store, or its chunks, and notes each call. Call number `cut_at` fails, and all that follow.

    With `loses_reply` that call has its effect first.
    """

    def __init__(self, target, cut_at=None, loses_reply=False, calls=None):
        self._target, self._cut_at, self._loses_reply = target, cut_at, loses_reply
        self.calls = [] if calls is None else calls
        if getattr(target, "chunks", None) is not None:
            self.chunks = Link(target.chunks, cut_at, loses_reply, self.calls)

    def __getattr__(self, name):
        found = getattr(self._target, name)
        if name == "lock" or not callable(found):
            return found

        def call(*arguments, **options):
            self.calls.append((name, arguments, options))
            if self._cut_at is None or len(self.calls) <= self._cut_at:
                return found(*arguments, **options)
            if self._loses_reply and len(self.calls) == self._cut_at + 1:
                found(*arguments, **options)
            raise StoreFailed("the network is down.")

        return call


def change_files(store: Store, slot, change):
    """As a disk or a half-finished copy would, with no backup made."""
    stored = store.read(slot, max_bytes=1 << 24)
    store.commit(slot, change(dict(stored.files)), expected=stored.token, backups=0)
