"""SQLAlchemy's mapped objects. They belong to a session, so they are never copied."""

from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy

from cachecore._core import Identity, Matching
from cachecore._libraries.own_code import package_of
from cachecore._libraries.rules import Rules, by_attributes


def rules(cls: type) -> Rules | None:
    if issubclass(cls, list | set | dict) and _tracks_changes(cls):
        return Rules(
            key=lambda items: (
                Identity(items),
                [*items.items()] if isinstance(items, dict) else [*items],
            ),
            is_tied=lambda _: True,
            unstorable=lambda _: "belongs to a session",
        )
    if package_of(cls) == "sqlalchemy":
        # Rows and objects refer to a description of the whole schema, and of their engine.
        return None if issubclass(cls, Collection | BaseException) else Rules(weigh=lambda _: 0)
    mapper = sqlalchemy.inspect(cls, raiseerr=False)
    if mapper is None or not getattr(mapper, "is_mapper", False):
        return None
    related = mapper.relationships.keys()

    def neighbours(row: Any) -> tuple[Any, ...]:
        # Which they are counts, and not what is in them: that would lead through the whole session.
        loaded = [(name, vars(row)[name]) for name in related if name in vars(row)]
        return tuple([(name, [*map(Identity, _objects_in(value))]) for name, value in loaded])

    return Rules(
        key=by_attributes(
            cls, Matching.BY_ITSELF, without=related, has_state=True, more=neighbours
        ),
        has_members=True,
    )


def _tracks_changes(cls: type) -> bool:
    """Whether it is the collection of a relationship, or the value of a mutable column."""
    modules = {str(vars(base).get("__module__")) for base in cls.__mro__}
    return any(name.startswith(("sqlalchemy.orm", "sqlalchemy.ext")) for name in modules)


def _objects_in(related: Any) -> Collection[Any]:
    if isinstance(related, Mapping):
        return related.values()
    return related if isinstance(related, list | set) else [related]
