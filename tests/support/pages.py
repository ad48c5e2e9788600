"""Runs the code blocks of one Markdown page, in order, in the current folder: `python pages.py PAGE`.

- `python` blocks share one namespace. What a block prints must match a `text` block that directly follows it.
- A block with `file=NAME` after its language is written to that file instead.
- In a `console` block, each `$ ` line is run, and the lines under it must match what it prints. A command
  that is meant to fail ends in a comment such as `# exits 1`.

In expected output, `...` stands for any text, and whitespace is not compared.
"""

import contextlib
import doctest
import io
import re
import shlex
import subprocess
import sys
import types
from pathlib import Path

BLOCK = re.compile(r"^```(\w*)(?: file=(\S+))?\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?", re.DOTALL | re.MULTILINE)
PROGRAMS = {"longsave": [sys.executable, "-m", "longsave"], "python": [sys.executable]}
PROGRAMS["pytest"] = [sys.executable, "-m", "pytest"]


def check_output(expected, printed, source):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    if expected and not doctest.OutputChecker().check_output(expected.strip(), printed.strip(), flags):
        sys.exit(f"{source}\nprinted:\n{printed}\nand the page says:\n{expected}")


def run_console(block):
    for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
        program, *arguments = shlex.split(command, comments=True)
        done = subprocess.run(
            [*PROGRAMS[program], *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
        )
        meant = re.search(r"# exits (\d+)$", command)
        if done.returncode != (int(meant[1]) if meant else 0):
            sys.exit(f"{command}\nexited {done.returncode}:\n{done.stdout}")
        check_output(expected, done.stdout, command)


def run_page(page):
    text = page.read_text(encoding="utf-8")
    module = sys.modules["page"] = types.ModuleType("page")
    sys.path.insert(0, "")
    for found in BLOCK.finditer(text):
        language, file, block, expected = found.groups()
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(block, encoding="utf-8")
        elif language == "console":
            run_console(block)
        elif language == "python":
            padding = "\n" * text.count("\n", 0, found.start(3))  # So that a traceback has the page's line.
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(padding + block, str(page), "exec"), vars(module))
            check_output(expected, printed.getvalue(), block)


if __name__ == "__main__":
    del sys.path[0]
    run_page(Path(sys.argv[1]))
