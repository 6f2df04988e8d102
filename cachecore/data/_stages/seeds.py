"""The seeds of the stages that draw random numbers."""

import secrets

from cachecore.data._iterators import GRAPH_SEED, Seeds
from cachecore.data._stages import checks
from cachecore.data._stages.stage import Stage, Values

FIELDS: tuple[str, ...] = ("key", "stream", "reshuffle", "passes")
_SEED_MODULUS = 2**31 - 1  # tf.data's


def new_seeds(seed: int | None = None, reshuffle: bool | None = True) -> Seeds:
    """For the keyword `seeds`. Without `reshuffle`, every pass of every epoch gets the same."""
    if seed is None:
        return Seeds(*divmod(secrets.randbits(128), 2**64), reshuffle)
    return Seeds(GRAPH_SEED, checks.integer(seed, "seed") % _SEED_MODULUS, reshuffle)


def seeds_for_draws(seed: int | None, rerandomize: bool | None) -> Seeds:
    """For a stage that repeats its draws in each pass only if the user asks, or gives a seed."""
    if seed is None and rerandomize is None:
        return new_seeds(None, None)
    return new_seeds(seed, checks.flag(rerandomize, "rerandomize_each_iteration"))


class Seeded(Stage):
    """A stage with the keyword `seeds`, which it pickles as FIELDS."""

    seeds: Seeds  # counts the passes, for all the iterators of this stage

    @property
    def reorders(self) -> bool | None:
        return None if self.seeds.reshuffle is False else True

    def save(self) -> Values:
        key, stream, _ = self.seeds.value
        values = key, stream, self.seeds.reshuffle, self.seeds.next_pass
        return {**super().save(), **dict(zip(FIELDS, values, strict=True))}

    @classmethod
    def load(cls, fields: Values) -> Values:
        # A new stage gets new seeds, and so does a pickle from before its stage had any.
        values = [fields.pop(name) for name in FIELDS if name in fields]
        return {**fields, "seeds": Seeds(*values) if values else new_seeds()}


class Reshuffling(Seeded):
    """One whose user chooses whether each pass has new seeds."""

    def order_arguments(self) -> Values:
        return {**super().order_arguments(), "reshuffle": bool(self.seeds.reshuffle)}
