"""A disk in memory that can say, at any moment, every state in which a power cut could leave it.

It promises as little as docs/durability.md says that we assume:
- A change to a folder (a name made, removed or renamed) happens whole or not at all.
- It is certain only once a folder that it touched has been flushed.
- Until then any of the changes may be lost, in any combination. The one exception is that changes to the same
  name in the same folder keep their order.
- A file that has not been flushed may be empty, cut short, or of full length with zeros in either half.
"""

import errno
import io
import itertools
import os
from pathlib import PurePath

from longsave.stores.local.disk import Disk
from longsave.stores.local.locks import note_open

TOP = 0
HOME = os.path.abspath(os.sep + "home")
ROOT = os.path.join(HOME, "saves")


class Killed(BaseException):
    """The process is gone, so nothing that it goes on to ask of the disk happens."""


class SimulatedDisk(Disk):
    def __init__(self, tree=None):
        """`tree` has nested dicts for folders and bytes for files."""
        self._nodes = []  # By number: a dict of names to numbers, or bytes.
        self._add({"home": {"other": b""}} if tree is None else tree)
        self._certain = {n: dict(node) for n, node in enumerate(self._nodes) if isinstance(node, dict)}
        self._pending = []  # Each is {(folder, name): the node there now, or None}.
        self._unflushed = set()
        self._changes = {}  # By folder, how often its names have changed.
        self.after_each_step = lambda: None
        self.steps_to_live = None
        self.flushes, self.skipped_flush = 0, None

    def store(self, kind):
        store = kind(ROOT)
        store._disk = self
        return store

    def tree(self):
        return self._tree({n: node for n, node in enumerate(self._nodes) if isinstance(node, dict)}, {})

    def after_a_power_cut(self):
        for survivors in self._survivors():
            folders = {number: dict(names) for number, names in self._certain.items()}
            for change in survivors:
                _apply(change, folders)
            files = sorted(self._unflushed)
            for contents in itertools.product(*(_torn(self._nodes[file]) for file in files)):
                yield self._tree(folders, dict(zip(files, contents, strict=True)))

    def decay(self, path, content):
        """Change a file behind everyone's back."""
        self._nodes[self._existing(path)] = content

    def entries(self, folder, at_most=None):
        node = self._find(folder)
        if node is None or not isinstance(self._nodes[node], dict):
            return None
        names = itertools.islice(self._nodes[node].items(), at_most)
        return {name: isinstance(self._nodes[inner], dict) for name, inner in names}

    def size(self, path):
        node = self._find(path)
        return None if node is None else len(self._nodes[node])

    def read(self, path, start=0, length=-1):
        return self._nodes[self._existing(path)][start : None if length < 0 else start + length]

    def write(self, path, data):
        assert self._find(path) is None, "a file is never overwritten in place"
        node = self._add(bytes(data))
        self._unflushed.add(node)
        self._change({self._place(path): node})
        if self._will_flush():
            self._unflushed.remove(node)
        self.after_each_step()

    def overwrite(self, path, data):
        """Such a file is only a hint, and tests of its own damage it. Tearing it here would multiply the states."""
        folder, name = self._place(path)
        rest = b"" if self._find(path) is None else self.read(path, len(data))
        self._nodes[folder][name] = self._certain[folder][name] = self._add(bytes(data) + rest)

    def flush_folder(self, folder):
        node = self._existing(folder)
        if self._will_flush():
            needed, names = [], set()
            for change in reversed(self._pending):
                if any(place[0] == node or place in names for place in change):
                    needed.insert(0, change)
                    names.update(change)
            for change in needed:
                _apply(change, self._certain)
            self._pending = [change for change in self._pending if all(change is not each for each in needed)]
        self.after_each_step()

    def make_folder(self, folder):
        if self._find(folder) is None:
            node = self._add({})
            self._certain[node] = {}
            self._change({self._place(folder): node})

    def rename(self, source, target):
        node, replaced = self._existing(source), self._find(target)
        if replaced is not None and dict in (type(self._nodes[node]), type(self._nodes[replaced])):
            raise FileExistsError(errno.EEXIST, "a folder's target exists", target)
        self._change({self._place(source): None, self._place(target): node})

    def remove(self, path):
        if self.entries(path):
            raise OSError(errno.ENOTEMPTY, "not empty", path)
        self._existing(path)
        self._change({self._place(path): None})

    def is_link(self, path):
        return False

    def is_folder(self, path):
        return self.entries(path, at_most=0) is not None

    def stamp(self, path):
        node = self._find(path)
        return None if node is None else (node, self._changes.get(node, 0))

    def lock(self, path, is_needed):
        if not self.is_folder(os.path.dirname(path)):
            raise FileNotFoundError(errno.ENOENT, "no such folder", path)
        note_open(path, file := io.BytesIO())
        return file

    def _add(self, content):
        number = len(self._nodes)
        self._nodes.append(content)
        if isinstance(content, dict):
            self._nodes[number] = {name: self._add(inner) for name, inner in content.items()}
        return number

    def _find(self, path):
        node = TOP
        for name in path[len(_ANCHOR) :].split(os.sep):
            if name:
                names = self._nodes[node]
                if not isinstance(names, dict) or (node := names.get(name)) is None:
                    return None
        return node

    def _existing(self, path):
        if (node := self._find(path)) is None:
            raise FileNotFoundError(errno.ENOENT, "no such file", path)
        return node

    def _place(self, path):
        return self._existing(os.path.dirname(path)), os.path.basename(path)

    def _live_a_step(self):
        if self.steps_to_live == 0:
            raise Killed
        if self.steps_to_live is not None:
            self.steps_to_live -= 1

    def _change(self, change):
        self._live_a_step()
        _apply(change, self._nodes)
        self._pending.append(change)
        for folder, _ in change:
            self._changes[folder] = self._changes.get(folder, 0) + 1
        self.after_each_step()

    def _will_flush(self):
        self._live_a_step()
        self.flushes += 1
        return self.flushes != self.skipped_flush

    def _survivors(self):
        choices = [([], set())]  # The changes that lasted, and the names at which one was lost.
        for change in self._pending:
            lasted = [([*kept, change], lost) for kept, lost in choices if lost.isdisjoint(change)]
            choices = lasted + [(kept, lost | change.keys()) for kept, lost in choices]
        return [kept for kept, _ in choices]

    def _tree(self, folders, contents, node=TOP):
        if node not in folders:
            return contents.get(node, self._nodes[node])
        return {name: self._tree(folders, contents, inner) for name, inner in sorted(folders[node].items())}


_ANCHOR = PurePath(HOME).anchor


def _apply(change, folders):
    for (folder, name), node in change.items():
        if node is None:
            del folders[folder][name]
        else:
            folders[folder][name] = node


def _torn(data):
    half = len(data) // 2
    return [data, b"", data[:half], data[:half].ljust(len(data), b"\0"), data[half:].rjust(len(data), b"\0")]
