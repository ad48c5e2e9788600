"""The parts that one `Config` and one set of providers make. They keep no state of a playthrough."""

from __future__ import annotations

import threading

from longsave.archive.archive import Archive
from longsave.errors import BackupsDisabled
from longsave.saves.background import BackgroundWriter
from longsave.saves.chunks.world import Setting
from longsave.saves.config import Config
from longsave.saves.names import Names, check_backup_number
from longsave.saves.slots.reading import SlotReader
from longsave.saves.slots.writing import SlotWriter
from longsave.saves.state.encoding import Encoder
from longsave.saves.state.registry import Registry
from longsave.saves.state.upgrading import Upgrader


class Parts:
    def __init__(self, config: Config, registry: Registry) -> None:
        self.config, self.registry, self.names = config, registry, Names(config.slot_path)
        limits, chain = config.limits, config.chain
        self.archive = Archive(
            config.formats,
            limits,
            editable=config.editable,
            forgiving=config.editable and config.is_lenient,
            keys_by_name=registry.keys_by_name,
        )
        hides = config.formats[0].hides_content
        self.worlds = Setting(config.store.chunks, limits, hides, config.is_lenient, config.warn)
        self.upgrader = Upgrader(
            registry,
            limits,
            chain,
            config.assume_version,
            config.missing_file,
            is_lenient=config.is_lenient,
            is_editable=config.editable,
            worlds=self.worlds,
        )
        self.encoder = Encoder(registry, config.formats[0], limits, chain.version)
        self.reader = SlotReader(
            config.store, self.archive, config.backups, config.verifier, self.upgrader.is_unrelated
        )
        self.writer = SlotWriter(self.reader, config.signer, self.upgrader.is_older)
        self.background = BackgroundWriter()
        self.syncs = BackgroundWriter("sync")  # Saves must not wait for the network.
        self.unreported_pulls: set[str] = set()
        self.changing = threading.local()  # Its `slots` are those whose `update` is running the game's function.

    def loadable(self, slot: object, backup: int | None) -> tuple[str, int | str | None]:
        """The slot and the copy that a load's arguments name."""
        if backup is not None:
            if not self.config.backups:
                raise BackupsDisabled("this manager keeps no backups. Make it with SaveManager(backups=2).")
            check_backup_number(backup, self.config.backups)
        located = self.names.copy(slot, backup)
        self.registry.check()
        return located
