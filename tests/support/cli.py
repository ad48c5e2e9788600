"""Running `longsave`, and a folder of saves to run it on."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from longsave import FolderStore, ZipStore
from longsave.cli import main
from support import cli_game

KEY = bytes(range(32))


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def exits(self, code):
        assert "Traceback" not in self.err, self.err
        assert self.code == code, self.out + self.err
        return self


def command(*arguments):
    return [sys.executable, "-m", "longsave", *map(str, arguments)]


def process(*arguments, exits=0, env=None, base=None):
    """As a real process."""
    environment = {**(base or os.environ), "PYTHONUTF8": "1", **(env or {})}
    done = subprocess.run(
        command(*arguments), capture_output=True, encoding="utf-8", env=environment, stdin=subprocess.DEVNULL
    )
    return Ran(done.returncode, done.stdout, done.stderr).exits(exits)


def run(*arguments, exits=0, env=None, input=None):
    """In this process, which is quicker."""
    result = CliRunner().invoke(main, list(map(str, arguments)), env=env, input=input, catch_exceptions=False)
    return Ran(result.exit_code, result.stdout, result.stderr).exits(exits)


def editor(code):
    """The environment for an editor that runs `code` on `text`."""
    script = Path("editor.py").resolve()
    script.write_text(
        "import pathlib, sys\nfile = pathlib.Path(sys.argv[1])\ntext = file.read_text(encoding='utf-8')\n"
        f"{code}\nfile.write_text(text, encoding='utf-8')\n",
        encoding="utf-8",
    )
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return {"VISUAL": join([Path(sys.executable).as_posix(), script.as_posix()])}


def replacing(old, new):
    return editor(f"assert {old!r} in text\ntext = text.replace({old!r}, {new!r})")


def install_game():
    """Makes `game` importable from the current folder."""
    shutil.copy(cli_game.__file__, "game.py")


def everything(folder="."):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and ".longsave" not in path.parts)
    return {path.as_posix(): path.read_bytes() for path in files}


@dataclass
class Saves:
    """The folder `saves`, of one kind of slot."""

    kind: str

    @property
    def store(self):
        return (ZipStore if self.kind == "zip" else FolderStore)("saves")

    def path(self, name="slot-1"):
        return f"saves/{name}{'.save' if self.kind == 'zip' else ''}"

    def game(self, **options):
        return cli_game.first_release(self.store, **options)

    def play(self, slot="slot-1", levels=(1, 2, 3), **options):
        return cli_game.play(self.game(**options), slot, levels)

    def load(self, slot="slot-1", *, backup=None, fallback=False, **options):
        """The player, once the world is found to be whole."""
        game = self.game(**options)
        game.load(slot, backup=backup, fallback=fallback)
        cli_game.check_world(game.world.value)
        assert str(game.player.value.gold) == str(cli_game.GOLD)
        return game.player.value

    def file(self, file, name="slot-1"):
        if self.kind == "folder":
            return Path(self.path(name), file).read_bytes()
        with zipfile.ZipFile(self.path(name)) as archive:
            return archive.read(file)

    def set_file(self, file, raw, name="slot-1"):
        """As another program would. None deletes it."""
        if self.kind == "folder":
            path = Path(self.path(name), file)
            return path.unlink() if raw is None else path.write_bytes(raw)
        with zipfile.ZipFile(self.path(name)) as archive:
            files = {each: archive.read(each) for each in archive.namelist()} | {file: raw}
        with zipfile.ZipFile(self.path(name), "w") as archive:
            for each, content in files.items():
                if content is not None:
                    archive.writestr(each, content)
        return None

    def hand_edit(self, old=b"Rook", new=b"Wren", file="player.json", name="slot-1"):
        assert old in self.file(file, name)
        self.set_file(file, self.file(file, name).replace(old, new), name)

    def as_dotnet_wrote_it(self, *, manifest):
        tree = json.loads(self.file("metadata.json"))
        theirs = ["SaveId", "CreatedAtUtc", "LastWrittenAtUtc", *(["ProviderManifest"] if manifest else [])]
        tree["Data"] = {key: tree["Data"][key] for key in theirs}
        self.set_file("metadata.json", json.dumps(tree, indent=2).encode())
