"""MkDocs hooks that bring files from outside docs/ into the site.

Pages link to examples and results by relative paths, which work in a checkout. The site has no
repository to send those links to, so each such file or folder becomes a page of its own.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
NAMED = {ROOT / "README.md": "index.md", ROOT / "CHANGELOG.md": "changelog.md"}
LANGUAGES = {".py": "python", ".pyx": "cython", ".cpp": "cpp", ".toml": "toml", ".txt": "text"}
LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")

_sources: dict[str, Path] = {}  # of the pages that are made here


def _address(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    name = path.relative_to(ROOT).as_posix().removesuffix(".md")
    return NAMED.get(path, f"repository/{name}.md")


def _linked_from(source: Path) -> list[Path]:
    if source.suffix != ".md":
        return []
    return [(source.parent / link).resolve() for link in LINK.findall(source.read_text("utf-8"))]


def _listing(path: Path) -> str:
    return f"````{LANGUAGES.get(path.suffix, 'text')}\n{path.read_text('utf-8')}````"


def _page_of(path: Path) -> str:
    if path in NAMED:
        return f"---\nhide: [navigation]\n---\n{path.read_text('utf-8')}"
    blocks = ["---\nhide: [navigation]\nsearch: {exclude: true}\n---"]
    if path.suffix == ".md":
        text = path.read_text("utf-8")
        return "\n".join([*blocks, re.sub(r"\A## ", "# ", text)])
    blocks.append(f"# `{path.relative_to(ROOT).as_posix()}`")
    if path.is_file():
        blocks.append(_listing(path))
    for file in sorted(path.rglob("*")):
        name = file.relative_to(path).as_posix()
        if file.suffix in LANGUAGES and not re.search(r"^build/|\.egg-info/", name):
            blocks += [f"## `{name}`", _listing(file)]
    return "\n\n".join(blocks)


def on_files(files, config):
    _sources.clear()
    pending = [*NAMED, *(path for page in DOCS.rglob("*.md") for path in _linked_from(page))]
    while pending:
        path = pending.pop()
        # A link to a file that is missing gets no page, and MkDocs then reports it.
        if path.exists() and not path.is_relative_to(DOCS) and _address(path) not in _sources:
            _sources[_address(path)] = path
            files.append(File.generated(config, _address(path), content=_page_of(path)))
            pending += _linked_from(path)
    return files


def on_page_markdown(markdown, page, **_):
    here = page.file.src_uri
    source = _sources.get(here, DOCS / here)
    if source.suffix != ".md":
        return markdown

    def moved(link):
        address = _address((source.parent / link[0]).resolve())
        return posixpath.relpath(address, posixpath.dirname(here) or ".")

    # An example's first line may tell the tests which packages it needs.
    markdown = re.sub(r"(?<=```python\n)# needs: .*\n", "", markdown)
    return LINK.sub(moved, markdown)
