"""Finding the game's own `SaveManager`, for the commands that need its schemas."""

from __future__ import annotations

import importlib
import os
import sys
import tomllib
import traceback
from contextlib import AbstractContextManager, redirect_stdout
from functools import reduce
from pathlib import Path
from typing import Any

import click

from longsave.errors import describe
from longsave.saves.manager import SaveManager

app_option = click.option(
    "--app",
    metavar="MODULE:NAME",
    help="The game's SaveManager, or a function that returns one.  [default: app under [tool.longsave]]",
)


def load_app(app: str | None) -> SaveManager[Any]:
    """The manager that `app` names, or else pyproject.toml. Any failure is a `click.UsageError`."""
    with game_output_aside():
        return _load(app)


def game_output_aside() -> AbstractContextManager[object]:
    """For wherever the game's code runs: what it prints must not spoil a command's JSON."""
    return redirect_stdout(sys.stderr)


def _load(app: str | None) -> SaveManager[Any]:
    folders = [Path.cwd()]
    if app is None:
        app, project = _configured()
        folders.append(project)
    module_name, _, name = app.rpartition(":")
    if not all(part.isidentifier() for part in [*module_name.split("."), *name.split(".")]):
        raise click.UsageError(f"{app!r} does not name an app. Write it as module:name, such as game.saves:manager.")
    sys.path[:0] = [str(folder) for folder in dict.fromkeys(folders) if str(folder) not in sys.path]
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            raise click.UsageError(f"there is no module {module_name!r} in {folders[-1]} or on the path.") from None
        raise _raised(f"importing {module_name}", error) from error
    try:
        found: object = reduce(getattr, name.split("."), module)
    except AttributeError:
        managers = [each for each, value in vars(module).items() if isinstance(value, SaveManager)]
        hint = f" Did you mean {module_name}:{managers[0]}?" if managers else ""
        raise click.UsageError(f"the module {module_name} has no {name!r}.{hint}") from None
    if callable(found) and not isinstance(found, SaveManager):
        try:
            found = found()
        except (Exception, SystemExit) as error:
            raise _raised(f"calling {app}()", error) from error
    if not isinstance(found, SaveManager):
        raise click.UsageError(
            f"{app} must be a SaveManager, or a function that returns one, and it gave a {type(found).__name__}."
        )
    return found


def _configured() -> tuple[str, Path]:
    """`app` under `[tool.longsave]` in the nearest pyproject.toml, and the folder of that file."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (file := folder / "pyproject.toml").is_file():
            try:
                setting: Any = tomllib.loads(file.read_text(encoding="utf-8-sig"))
            except (OSError, ValueError) as error:
                raise click.UsageError(f"{file} cannot be read: {error}") from None
            for key in ("tool", "longsave", "app"):
                setting = setting.get(key) if isinstance(setting, dict) else None
            if setting is None:
                break
            return str(setting), folder
    raise click.UsageError(
        'this command needs the game\'s manager. Pass --app module:name, or put app = "module:name" under '
        "[tool.longsave] in pyproject.toml."
    )


def _raised(doing: str, error: BaseException) -> click.UsageError:
    """The game's own code failed. Its last line of code stands in for a traceback."""
    ours = f"{Path(__file__).parents[1]}{os.sep}"
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [each for each in frames if not each.filename.startswith((ours, "<")) and "importlib" not in each.filename]
    where = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
    return click.UsageError(f"{doing} raised {describe(error)}{where}")
