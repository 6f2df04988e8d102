"""Copies the docstrings of the built extensions into their stubs, which is where editors look.

Change a docstring in the Cython source, run `python setup.py build_ext`, and then run this.
"""

import ast
import importlib
import inspect
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def definitions(
    parent: ast.Module | ast.ClassDef, owner: object
) -> Iterator[tuple[Definition, str]]:
    """Each definition in a stub, from top to bottom, with its docstring in the extension."""
    for node in parent.body:
        # Most special methods of a compiled class have only the interpreter's stock text.
        if isinstance(node, Definition) and not node.name.startswith("__"):
            value = getattr(owner, node.name)
            yield node, inspect.cleandoc(value.__doc__ or "")
            if isinstance(node, ast.ClassDef):
                yield from definitions(node, value)


def set_docstring(lines: list[str], node: Definition, text: str) -> None:
    escaped = text.replace("\\", "\\\\").replace('"""', r"\"\"\"")
    # ruff joins the closing quotes to a docstring of one line.
    literal = f'"""{escaped}\n"""' if text else "..." if len(node.body) == 1 else ""
    block = textwrap.indent(literal, " " * (node.col_offset + 4))
    first = node.body[0]
    if isinstance(first, ast.Expr):  # The old docstring, or `...`.
        header = lines[first.lineno - 1][: first.col_offset].rstrip()
        lines[first.lineno - 1 : first.end_lineno] = filter(None, [header, block])
    else:
        top = min(part.lineno for part in [first, *getattr(first, "decorator_list", [])])
        lines.insert(top - 1, block)


def sync(stub: Path) -> None:
    module = importlib.import_module(".".join(stub.relative_to(ROOT).with_suffix("").parts))
    source = stub.read_text(encoding="utf-8")
    lines = source.splitlines()
    # From the bottom up, so that the line numbers still to come stay right.
    for node, text in reversed(list(definitions(ast.parse(source), module))):
        if text != (ast.get_docstring(node) or ""):
            set_docstring(lines, node, text)
    stub.write_text("\n".join(lines) + "\n", encoding="utf-8")


def main() -> None:
    sys.path.insert(0, str(ROOT))
    stubs = sorted((ROOT / "cachecore").rglob("*.pyi"))
    for stub in stubs:
        sync(stub)
    subprocess.run(["ruff", "format", *stubs], check=True)


if __name__ == "__main__":
    main()
