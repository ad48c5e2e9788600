"""Each command as a real process, on folder and zip saves."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import cli_game
from support.cli import command, editor, install_game, process, replacing

from longsave import Binary, SaveManager, Zstd, durable

pytestmark = [pytest.mark.usefixtures("temp"), pytest.mark.slow_unless(saves=["folder"])]
needs_terminal = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


def test_inspect(saves):
    playthrough = saves.play().info("slot-1").save_id
    heading, line, _, total = process("inspect", "saves").out.splitlines()
    assert " ".join(heading.split()) == "Slot Playthrough Saved Size Format Versions Backups Kept Health"
    assert line.startswith(f"slot-1  {playthrough[:8]}     just now")
    assert " ".join(line.split()[-8:]) == "json player v1, world v1 2 0 ok"
    assert total.startswith("1 slot, ")


def test_show(saves):
    saves.play(serializer=Binary(), transforms=[Zstd()])
    assert process("show", saves.path()).json["player"]["data"]["gold"] == str(cli_game.GOLD)


def test_verify(saves):
    saves.play("good")
    saves.play()
    saves.hand_edit()
    good, bad, total = process("verify", "saves", exits=1).out.splitlines()
    assert good == f"ok      {saves.path('good')}"
    assert bad.startswith(f"failed  {saves.path()}: player.json does not match") and "longsave accept" in bad
    assert total == "2 saves: 1 ok, 1 failed."


def test_diff(saves):
    saves.play()
    assert "~ player.level: 1 -> 3\n" in process("diff", saves.path("_backup/slot-1_0002"), saves.path(), exits=1).out


def test_edit(saves):
    saves.play(serializer=Binary())
    assert '~ player.name: "Rook" -> "Wren"' in process("edit", saves.path(), env=replacing("Rook", "Wren")).out
    assert saves.load().name == "Wren"
    assert not any(Path("temp").iterdir())


def test_accept(saves):
    saves.play()
    saves.hand_edit()
    assert "Accepted the changes to player.json" in process("accept", saves.path()).out
    assert saves.load().name == "Wren"


def test_restore(saves):
    saves.play()
    process("restore", saves.path("_backup/slot-1_0002"))
    assert saves.load().level == 1


def test_convert(saves):
    saves.play()
    process("convert", saves.path(), "--format", "bin.zst")
    assert saves.file("player.bin.zst") and saves.load().level == 3


def test_upgrade(saves):
    saves.play()
    install_game()
    assert "player v1 -> v2" in process("upgrade", "saves", "--app", "game:second_release").out
    assert saves.game().info("slot-1").providers == {"player": 2, "world": 1}


@pytest.mark.parametrize("name", ["show", "diff"])
def test_a_closed_pipe_ends_it_quietly(name):
    Path("a.bin").write_bytes(durable.encode(list(range(60_000))))
    Path("b.bin").write_bytes(durable.encode([-n for n in range(60_000)]))
    files = ["a.bin"] if name == "show" else ["a.bin", "b.bin"]
    with subprocess.Popen(command(name, *files), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as running:
        running.stdout.read(1)
        running.stdout.close()
        assert (running.stderr.read(), running.wait()) == (b"", 141)


def test_output_that_cannot_hold_the_text_is_still_right(folder):
    game = folder.game()
    game.player.value.name = "Zoë 🐉"
    game.save("竜")
    ascii_only = {"PYTHONIOENCODING": "ascii"}
    assert process("show", "saves/竜", "-p", "player", env=ascii_only).json["name"] == "Zoë 🐉"
    assert "\\u7adc" in process("inspect", "saves", env=ascii_only).out


def on_a_terminal(*arguments, typing=b"", **environment):
    import pty

    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm-256color", "COLUMNS": "100", **environment}
    with subprocess.Popen(command(*arguments), stdin=theirs, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        os.write(ours, typing)
        printed = b""
        try:
            while chunk := os.read(ours, 1 << 16):
                printed += chunk
        except OSError:  # How Linux says that the other end is closed.
            pass
    os.close(ours)
    return printed.decode()


@needs_terminal
def test_a_terminal_gets_colour_unless_it_says_no_color(folder):
    folder.play()
    assert "\x1b[32mok" in on_a_terminal("inspect", "saves/slot-1")
    assert "\x1b" not in on_a_terminal("inspect", "saves/slot-1", NO_COLOR="1")


@needs_terminal
def test_a_terminal_gets_a_progress_bar(folder):
    install_game()
    for slot in "abc":
        folder.play(slot, [1])
    printed = on_a_terminal("upgrade", "--app", "game:second_release")
    assert "Upgrading" in printed and "3/3" in printed and "3 saves: 3 upgraded." in printed


@needs_terminal
def test_on_a_terminal_an_edit_that_does_not_parse_is_opened_again(folder):
    folder.play()
    twice = editor("""text = text.replace('"Wr', '"Wren"') if '"Wr' in text else text.replace('"Rook"', '"Wr')""")
    assert "Edit it again?" in on_a_terminal("edit", "saves/slot-1", typing=b"y\n", **twice)
    assert folder.load().name == "Wren"


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_an_upgrade_that_is_stopped_can_be_run_again(saves, name, code):
    for number in range(6):
        saves.play(f"slot-{number}", [number])
    Path("game.py").write_text(
        "import os, signal\nfrom longsave import *\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def step(data):\n"
        "    if data['level'] == 3 and 'STOP' in os.environ:\n"
        "        os.kill(os.getpid(), int(os.environ['STOP']))\n"
        "    data['level'] += 100\n"
        "saves = SaveManager('elsewhere')\n"
        "saves.track('player', Schema(dict, version=2, migrations=[Migration(1, step)]))\n"
    )
    upgrade = ["upgrade", "saves", "--app", "game:saves", "--json"]
    stopped = process(*upgrade, env={"STOP": str(int(getattr(signal, name)))}, exits=code)
    if name == "SIGINT":
        assert (stopped.json["upgraded"], stopped.json["not_reached"]) == (3, 3)
    again = process(*upgrade).json
    assert (again["upgraded"], again["up_to_date"]) == (3, 3)
    assert {SaveManager(saves.store).info(f"slot-{n}").generation for n in range(6)} == {2}
