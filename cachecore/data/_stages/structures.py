"""Working on the leaves of several elements, or specs, that are nested alike."""

from collections.abc import Callable, Sequence
from typing import Any

from cachecore.data._elements.arrays import KeyPath, name_leaf
from cachecore.data._iterators import is_tuple, map_leaves, with_children
from cachecore.errors import InvalidArgumentError


def leaves_of(structure: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, structure)
    return found


def _keys(node: Any) -> Any:
    """What leads to its children. None for a leaf."""
    if isinstance(node, dict):
        return node.keys()
    return range(len(node)) if isinstance(node, tuple) and is_tuple(node) else None


def merge_leaves(
    merge: Callable[[list[Any], KeyPath], Any], structures: Sequence[Any], path: KeyPath = ()
) -> Any:
    """One structure like these, with `merge(leaves, path)` in each place where they have leaves."""
    keys = _keys(structures[0])
    for index, other in enumerate(structures):
        if _keys(other) != keys:
            raise InvalidArgumentError(
                f"{name_leaf(index, path)} is not nested as {name_leaf(0, path)} is"
            )
    if keys is None:
        return merge(list(structures), path)
    parts = [merge_leaves(merge, [each[key] for each in structures], (*path, key)) for key in keys]
    return with_children(structures[0], parts)
