"""The `cachecore` command, which looks after a store."""

import argparse
import collections
import datetime
import json
import os
import sys
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from cachecore._store import entry
from cachecore._store._hits import topic_of
from cachecore._store.backend import Listed
from cachecore.errors import DataLossError, InvalidArgumentError, NotFoundError, OpError
from cachecore.memory import as_bytes
from cachecore.store import Store

_DAMAGED = "(damaged)"
_COMMANDS = {
    "ls": "list the functions, and what their entries take and save",
    "prune": "remove what has expired or was left by killed processes",
    "clear": "remove all entries, or those of one function",
    "verify": "check every entry, and exit with 1 if any is damaged",
}
_Report = dict[str, Any]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cachecore",
        description="Look after a store of memoized results.",
        epilog="A store with a secret of its own needs that in CACHECORE_SECRET.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        command.add_argument(
            "location",
            nargs="?",
            help="a folder or a Redis URL (default: CACHECORE_STORE, or your cache folder)",
        )
        command.add_argument("--json", action="store_true", help="print JSON instead of text")
        if name == "prune":
            command.add_argument("--max-bytes", metavar="SIZE", help="and evict down to 500M, say")
        if name == "clear":
            command.add_argument(
                "--function", metavar="NAME", help="as ls shows it, or its last part"
            )
    return parser


def _name_of(listed: Listed) -> str:
    return listed.head.name.decode(errors="replace") if listed.head else _DAMAGED


def _ls(store: Store, _options: argparse.Namespace) -> _Report:
    groups = collections.defaultdict(list)
    for listed in store._open()[0].listing():
        groups[_name_of(listed)].append(listed)
    rows = [
        {
            "name": name,
            "entries": len(group),
            "bytes": sum(it.size for it in group),
            "seconds_saved": sum(it.head.seconds for it in group if it.head),
            "last_use": max(it.last_use for it in group),
        }
        for name, group in sorted(groups.items(), key=lambda pair: -sum(it.size for it in pair[1]))
    ]
    return {"functions": rows}


def _prune(store: Store, _options: argparse.Namespace) -> _Report:
    return {"removed": store.prune()}


def _clear(store: Store, options: argparse.Namespace) -> _Report:
    if options.function is None:
        return {"removed": store.clear()}
    backend = store._open()[0]
    prefixes = {
        it.address.partition("-")[0]
        for it in backend.listing()
        if options.function in (_name_of(it), _name_of(it).rpartition(":")[2])
    }
    if not prefixes:
        raise NotFoundError(f"{store.location} has no entries of {options.function!r}")
    return {"removed": backend.invalidate([*prefixes], [topic_of(it) for it in prefixes])}


def _verify(store: Store, _options: argparse.Namespace) -> _Report:
    backend, secret = store._open()
    checked, damaged = 0, []
    for listed in backend.listing():
        for found in filter(None, backend.read([listed.address], is_use=False)):
            checked += 1
            try:
                entry.unpack(secret, listed.address, found.data).verify_arrays()
            except DataLossError as error:
                damaged.append(
                    {"name": _name_of(listed), "entry": listed.address, "reason": str(error)}
                )
    return {"checked": checked, "damaged": damaged}


def _plain(text: str) -> Text:
    """Neither markup nor a terminal's codes."""
    return Text("".join(it if it.isprintable() else ascii(it)[1:-1] for it in text))


def _duration(seconds: float) -> str:
    for unit, length in ("h", 3600), ("min", 60), ("s", 1):
        if seconds >= length:
            return f"{seconds / length:.1f} {unit}"
    return f"{1000 * seconds:.1f} ms"


def _show(report: _Report) -> None:
    console = Console()
    table = Table(box=None, pad_edge=False)
    table.add_column("function", overflow="fold")
    if "removed" in report:
        summary = f"removed {report['removed']:,} entries"
    elif "checked" in report:
        summary = f"checked {report['checked']:,} entries, {len(report['damaged']):,} damaged"
        table.add_column("damage")
        for row in report["damaged"]:
            table.add_row(_plain(row["name"]), row["reason"])
    else:
        rows = report["functions"]
        entries, size = sum(it["entries"] for it in rows), sum(it["bytes"] for it in rows)
        summary = f"{entries:,} entries, {decimal(size)}"
        for title in "entries", "size", "time saved", "last use":
            table.add_column(title, justify="right", no_wrap=True)
        for row in rows:
            used = datetime.datetime.fromtimestamp(min(max(0, row["last_use"]), 2**33))
            figures = f"{row['entries']:,}", decimal(row["bytes"]), _duration(row["seconds_saved"])
            table.add_row(_plain(row["name"]), *figures, f"{used:%Y-%m-%d %H:%M}")
    if table.row_count:
        console.print(table)
    console.print(_plain(f"{report['location']}: {summary}"), soft_wrap=True)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        # We can't know the bound that its programs give it.
        store = Store(options.location, max_bytes=as_bytes(getattr(options, "max_bytes", None)))
        if store._is_redis and store.max_bytes is not None:
            raise InvalidArgumentError("on Redis, the server's maxmemory is the bound")
        if options.location and not store._is_redis and not os.path.isdir(store.location):
            raise NotFoundError(f"{store.location} is not a folder")
        command = {"ls": _ls, "prune": _prune, "clear": _clear, "verify": _verify}[options.command]
        report = {"location": store.location, **command(store, options)}
    except (OpError, OSError, ModuleNotFoundError) as error:
        print(f"cachecore: {_plain(str(error))}", file=sys.stderr)
        return 2
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        _show(report)
    return 1 if report.get("damaged") else 0


if __name__ == "__main__":
    sys.exit(main())
