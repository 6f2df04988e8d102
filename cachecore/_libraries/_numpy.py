"""NumPy's random generators, and subclasses of its arrays and scalars.

The plain ones are built into the engine.
"""

from typing import Any

import numpy as np

from cachecore._libraries.rules import Rules, adds_hidden_state, attribute_reader, generator_rules

_OF_EVERY_MASKED_ARRAY = (
    *("_mask", "_fill_value", "_hardmask", "_sharedmask", "_isfield"),
    *("_baseclass", "_basedict", "_optinfo"),
)


def rules(cls: type) -> Rules | None:
    if issubclass(cls, np.random.Generator):
        return generator_rules(lambda generator: generator.bit_generator)
    if issubclass(cls, np.random.BitGenerator):
        return generator_rules(lambda generator: generator.state)
    if issubclass(cls, np.random.RandomState):
        return generator_rules(lambda generator: generator.get_state(legacy=False))
    if issubclass(cls, np.generic):
        return _scalar_rules(cls)
    if not issubclass(cls, np.ndarray) or cls in (np.ndarray, np.memmap):
        return None
    if adds_hidden_state(cls, np.ndarray):
        return None
    if cls is type(np.ma.masked):
        return Rules(key=lambda _: (), is_immutable=True)
    if issubclass(cls, np.ma.MaskedArray):
        others = attribute_reader(cls, without=_OF_EVERY_MASKED_ARRAY)
        return Rules(key=lambda array: (*_masked_parts(array), *others(array)))
    # A matrix notes in `_getitem` that it is being indexed.
    attributes = attribute_reader(cls, without=("_getitem", "_mmap"))
    return Rules(key=lambda array: (np.asarray(array), *attributes(array)))


def _masked_parts(array: Any) -> tuple[Any, ...]:
    # What lies under the mask counts: `data` shows it.
    data = np.ndarray.view(array, array.baseclass)
    return data, np.ma.getmask(array), array.fill_value, array.hardmask


def _scalar_rules(cls: type) -> Rules | None:
    if cls.__dictoffset__ == 0 or issubclass(cls, np.void | str | bytes):
        # Not None, or the rules for subclasses of str and float would take NumPy's own.
        return None if cls.__dictoffset__ else Rules()
    attributes = attribute_reader(cls)
    return Rules(
        key=lambda scalar: (np.asarray(scalar), *attributes(scalar)),
        falls_back=True,
        is_immutable=True,
    )
