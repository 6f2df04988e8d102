"""scikit-learn's estimators, and the trees, kernels and losses that they are made of."""

from typing import Any

from sklearn.base import BaseEstimator

from cachecore._libraries.own_code import is_own
from cachecore._libraries.rules import Rules, adds_hidden_state, by_attributes


def rules(cls: type) -> Rules | None:
    if hasattr(cls, "node_count") and hasattr(cls, "children_left"):
        return Rules(key=lambda tree: tree.__getstate__(), weigh=_weigh_tree)
    if adds_hidden_state(cls, object) or (is_own(cls) and not issubclass(cls, BaseEstimator)):
        return None
    # A vectorizer notes the address of its stop words, which is another in each process.
    key = by_attributes(cls, without=["_stop_words_id"], has_state=True)
    return Rules(key=key, has_members=True)


def _weigh_tree(tree: Any) -> int:
    # Its arrays are in memory that only its pickle shows.
    return sum(getattr(part, "nbytes", 0) for part in tree.__getstate__().values())
