"""Brings the README, and whatever a page links to outside docs/, into the site.

Pages are written with links that work in the repository. Each file that such a link names becomes a page here.
"""

import os
import re
from pathlib import Path

from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
UNSEARCHED = "---\nsearch: {exclude: true}\n---\n"  # A whole source file would crowd out the manual's own results.
NAMED = {ROOT / "README.md": "index.md", ROOT / "CHANGELOG.md": "changelog.md"}
# Code is matched first, so that `table[key](argument)` is not taken for a link.
CODE_OR_LINK = re.compile(r"(`+).*?\1|(?<=\]\()(?![a-z]+:)(?P<target>[^)#\s]+)", re.DOTALL)
FILE_FENCE = re.compile(r"^(```\w+) file=(\S+)$", re.MULTILINE)  # The tests write such a block to that file.


def uri_of(path):
    if path in NAMED:
        return NAMED[path]
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    name = f"repository/{path.relative_to(ROOT).as_posix()}"
    if path.is_dir():
        return f"{name}/README.md"
    return name if path.suffix == ".md" else f"{name}.md"


def as_markdown(path):
    """The text of a file's page, and the folder that its links start from."""
    if (path / "README.md").exists():
        path = path / "README.md"
    title = f"{UNSEARCHED}# `{path.relative_to(ROOT).as_posix()}`\n\n"
    if path.is_dir():
        return title + "".join(f"- `{child.name}`\n" for child in sorted(path.iterdir())), path
    text = path.read_text(encoding="utf-8")
    if path.suffix != ".md":
        text = f"{title}`````{path.suffix.lstrip('.')}\n{text}`````\n"
    return text, path.parent


def relinked(path):
    """A file's page with the site's links, and the paths that they lead to."""
    text, folder = as_markdown(path)
    targets = []

    def relink(match):
        if not match["target"]:
            return match[0]
        target = (folder / match["target"]).resolve()
        # MkDocs checks the links into docs/ itself.
        if not (target.is_relative_to(DOCS) or (target.exists() and target.is_relative_to(ROOT))):
            raise PluginError(f"{path} links to {match['target']}, which is not in the repository.")
        targets.append(target)
        return Path(os.path.relpath(uri_of(target), Path(uri_of(path)).parent)).as_posix()

    return FILE_FENCE.sub(r'\1 title="\2"', CODE_OR_LINK.sub(relink, text)), targets


def on_files(files, config):
    waiting = [*NAMED, *(DOCS / page.src_uri for page in files.documentation_pages())]
    done = set()
    while waiting:
        path = waiting.pop()
        if (uri := uri_of(path)) in done:
            continue
        done.add(uri)
        text, targets = relinked(path)
        waiting += [target for target in targets if not target.is_relative_to(DOCS)]
        if page := files.get_file_from_path(uri):
            page.content_string = text
        else:
            inclusion = InclusionLevel.INCLUDED if path in NAMED else InclusionLevel.NOT_IN_NAV
            files.append(File.generated(config, uri, content=text, inclusion=inclusion))
    return files
