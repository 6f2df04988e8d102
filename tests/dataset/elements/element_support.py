"""Helpers for the tests of what a Dataset does to the values in its elements."""

from cachecore.data import Dataset


def batch_of(*elements):
    [batch] = Dataset.from_iterable(elements).batch(len(elements))
    return batch


def padded(*elements, **options):
    [batch] = Dataset.from_iterable(elements).padded_batch(len(elements), **options)
    return batch


def rows_of(value):
    return list(Dataset.from_tensor_slices(value))


def _cached(value):
    dataset = Dataset.from_iterable([value]).cache()
    list(dataset)
    return dataset


def _scanned(value):
    return Dataset.range(1).scan(None, lambda state, _: (state, value))


# Each way to make a dataset of one element that hands out copies of it, and converts nothing.
COPIERS = {
    "cache": _cached,
    "from_generator": lambda value: Dataset.from_generator(lambda: [value]),
    "args": lambda value: Dataset.from_generator(iter, args=([value],)),
    "scan's output": _scanned,
    "scan's state": lambda value: Dataset.range(1).scan(value, lambda state, _: (None, state)),
    "slices": lambda value: Dataset.from_tensor_slices([{"x": value}]).map(lambda row: row["x"]),
}
