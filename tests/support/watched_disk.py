"""A disk that logs its operations, and fails those that a test chooses."""

import errno
import os
from contextlib import suppress

CHANGES = ("write", "rename", "remove", "make_folder")


class WatchedDisk:
    """Wraps a store's disk. `fails(number, operation, arguments)` says which operations raise `error()`.

    A write that fails leaves half of its data. With `happens_anyway`, any operation has its whole effect first.
    """

    def __init__(self, store):
        self._inner, store._disk = store._disk, self
        self.log, self.failures, self.entries_listed, self.bytes_read = [], 0, 0, 0
        self.fails, self.happens_anyway = lambda number, operation, arguments: False, False
        self.error = lambda: OSError(errno.EIO, os.strerror(errno.EIO))

    def holds_lock(self, path):
        return self._inner.holds_lock(path)  # This does not touch the disk.

    def __getattr__(self, operation):
        def watched(*arguments, **options):
            perform = getattr(self._inner, operation)
            self.log.append((operation, arguments[0]))
            if self.fails(len(self.log) - 1, operation, arguments):
                self.failures += 1
                with suppress(OSError):
                    if self.happens_anyway:
                        perform(*arguments, **options)
                    elif operation == "write":
                        perform(arguments[0], arguments[1][: len(arguments[1]) // 2])
                raise self.error()
            if operation == "lock":  # No variable may hold a lock.
                return perform(*arguments)
            result = perform(*arguments, **options)
            self.entries_listed += len(result or ()) if operation == "entries" else 0
            self.bytes_read += len(result) if operation == "read" else 0
            return result

        return watched

    def start(self, fails=lambda number, operation, arguments: False):
        self.log, self.failures, self.entries_listed, self.bytes_read, self.fails = [], 0, 0, 0, fails

    def count(self, *operations):
        return sum(operation in operations for operation, _ in self.log)
