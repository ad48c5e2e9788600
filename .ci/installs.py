"""Installs longsave outside the checkout in each way that a game would, and runs it there.

With the argument `nuitka`, it makes only that build, which takes minutes and needs a C compiler.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]


def run(*command, cwd, **environment):
    done = subprocess.run(command, cwd=cwd, env=os.environ | environment, check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout.strip()


def expect(printed, wanted):
    if printed != wanted:
        sys.exit(f"expected {wanted!r}, got {printed!r}")


def install(folder, *packages):
    venv.create(folder / "venv", with_pip=True)
    scripts = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run(scripts / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *packages, cwd=folder)
    return scripts


def git_url(folder):
    """A repository of the files as they are now, committed or not."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    identity = ["-c", "user.name=longsave", "-c", "user.email=longsave@example.invalid"]
    for command in (["init", "--quiet"], ["add", "."], [*identity, "commit", "--quiet", "-m", "Snapshot"]):
        run("git", *command, cwd=folder)
    return f"git+{folder.as_uri()}"


def check_example(scripts, folder):
    (folder / "example.py").write_text(EXAMPLE, encoding="utf-8")
    for level in (2, 3):
        expect(run(scripts / "python", "example.py", cwd=folder), f"Player(name='Rook', level={level}, bag=[])")
    run(scripts / "longsave", "verify", "saves/slot-1", cwd=folder)
    run(scripts / "python", shutil.copy(ROOT / "examples/demo.py", folder), cwd=folder)


def install_wheel(folder, *tools):
    scripts = install(folder, *tools)
    run(scripts / "python", "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT, cwd=folder)
    run(scripts / "python", "-m", "pip", "install", "--quiet", *folder.glob("longsave-*.whl"), cwd=folder)
    return scripts


def check_packaged(scripts, folder, build, program):
    """One save goes back and forth between the builds, and must play as one that only the interpreter has seen."""
    source = shutil.copytree(ROOT / ".ci/packaged", folder / "source")
    run(scripts / "python", "-m", *build, "game.py", cwd=source, PATH=f"{scripts}{os.pathsep}{os.environ['PATH']}")
    packaged = [Path(shutil.move(source / program.parent, folder / "shipped"), program.name)]
    interpreted = [scripts / "python", source.rename(folder / "moved") / "game.py"]
    for format in ("json", "binary"):
        for first, second in ((packaged, interpreted), (interpreted, packaged)):
            saves = tempfile.mkdtemp(dir=folder)
            for turn, game in enumerate([first, first, second, first, second, second, first]):
                release = {"UPDATED": "1"} if turn > 4 else {}
                wanted = run(*interpreted, f"{saves}/reference", format, cwd=folder, **release)
                expect(run(*game, f"{saves}/shared", format, cwd=folder, **release), wanted)
                expect("False" in wanted, False)


with tempfile.TemporaryDirectory() as temporary:
    wheel, clone = Path(temporary, "wheel"), Path(temporary, "git")
    if sys.argv[1:] == ["nuitka"]:
        build = ["nuitka", "--standalone", "--quiet", "--lto=no", "--include-package=lair", "--output-filename=game"]
        check_packaged(install_wheel(wheel, "nuitka", "patchelf"), wheel, build, Path("game.dist/game"))
        print("Saves move both ways between Nuitka and the interpreter.")
    else:
        scripts = install_wheel(wheel, "pyinstaller")
        check_example(scripts, wheel)
        build = ["PyInstaller", "--log-level=ERROR", "--collect-submodules=lair"]
        check_packaged(scripts, wheel, build, Path("dist/game/game"))
        check_example(install(clone, git_url(Path(temporary, "repository"))), clone)
        print("longsave runs from a wheel, from a git URL and inside PyInstaller.")
