"""The seeds of the stages that draw random numbers."""

import secrets

from cachecore.data._iterators import GRAPH_SEED, Seeds
from cachecore.data._stages import checks
from cachecore.data._stages.stage import Values

FIELDS = ("key", "stream", "reshuffle", "passes")
_SEED_MODULUS = 2**31 - 1  # tf.data's


def new_seeds(seed: int | None = None, reshuffle: bool = True) -> Seeds:
    """For the keyword `seeds`. Without `reshuffle`, every pass of every epoch gets the same."""
    if seed is None:
        return Seeds(*divmod(secrets.randbits(128), 2**64), reshuffle)
    return Seeds(GRAPH_SEED, checks.integer(seed, "seed") % _SEED_MODULUS, reshuffle)


def saved(keywords: Values) -> Values:
    """For `Stage.save`: the keywords, and the FIELDS of their `seeds`."""
    key, stream, passes = keywords["seeds"].value
    reshuffle = keywords["seeds"].reshuffle
    return {**keywords, "key": key, "stream": stream, "reshuffle": reshuffle, "passes": passes}


def loaded(fields: Values) -> Values:
    """For `Stage.load`: the reverse. A pickle from before its stage had seeds gets new ones."""
    values = [fields.pop(name) for name in FIELDS if name in fields]
    return {**fields, "seeds": Seeds(*values) if values else new_seeds()}
