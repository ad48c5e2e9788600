import ast
import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from support.docs import ROOT

import longsave

MODULES = ["longsave", "longsave.durable", "longsave.guard", "longsave.signing", "longsave.stores", "longsave.testing"]
MODULES += ["longsave.service", "longsave.stores.http", "longsave.stores.postgres", "longsave.stores.s3"]
EXPORTS = [(module, name) for module in MODULES for name in importlib.import_module(module).__all__]


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()


def own_docstring(thing):
    text = thing.__doc__ or ""
    return "" if text.startswith(f"{getattr(thing, '__name__', '')}(") else text  # A dataclass makes one up.


@pytest.mark.parametrize(("module", "name"), EXPORTS)
def test_every_public_name_has_a_docstring(module, name):
    thing = getattr(importlib.import_module(module), name)
    assert own_docstring(thing)
    if inspect.isclass(thing):
        for base in (base for base in thing.__mro__ if base.__module__.startswith("longsave")):
            for member, value in vars(base).items():
                if not member.startswith("_") and (inspect.isfunction(value) or isinstance(value, property)):
                    assert inspect.getdoc(getattr(thing, member)), f"{name}.{member}"


@pytest.mark.parametrize("kind", [longsave.Code, longsave.stores.Leftover])
def test_the_members_that_the_reference_shows_are_described(kind):
    body = ast.parse(inspect.getsource(kind)).body[0].body
    described = [a.targets[0].id for a, b in pairwise(body) if isinstance(a, ast.Assign) and isinstance(b, ast.Expr)]
    assert described == list(kind.__members__)


def test_the_reference_lists_every_public_name():
    pages = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs" / "reference").glob("*.md"))
    listed = [pkgutil.resolve_name(path) for path in re.findall(r"^::: (\S+)", pages, re.MULTILINE)]
    things = {f"{module}.{name}": pkgutil.resolve_name(f"{module}:{name}") for module, name in EXPORTS}
    assert [path for path, thing in things.items() if thing not in listed and not inspect.ismodule(thing)] == []


def test_a_name_that_does_not_exist_is_an_attribute_error():
    with pytest.raises(AttributeError, match="SaveManger"):
        _ = longsave.SaveManger


def test_using_it_starts_no_thread_and_imports_no_library_that_the_game_does_not_use():
    printed = run(
        "import sys, threading; from longsave import *\n"
        "saves = SaveManager(MemoryStore()); saves.track('a', dict).value['b'] = {1.5}\n"
        "saves.save('s'); saves.load('s')\n"
        "print(threading.active_count(), *{name.partition('.')[0] for name in sys.modules})"
    )
    assert printed[0] == "1"
    assert not {"numpy", "pygame", "attr", "pydantic", "click", "rich", "cryptography", "psycopg", "obstore"} & {
        *printed
    }


@pytest.mark.slow
def test_typical_usage_has_exact_types(tmp_path):
    pytest.importorskip("mypy")
    usage = Path(__file__).parent / "typing" / "usage.py"
    options = ["--strict", "--follow-imports=silent", "--config-file=", f"--cache-dir={tmp_path}"]
    done = subprocess.run([sys.executable, "-m", "mypy", *options, usage], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout
