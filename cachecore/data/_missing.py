"""The names of tf.data that are not here, and what to use instead.

`docs/coming-from/tf-data.md` lists them.
"""

from typing import NoReturn, TypeVar

_T = TypeVar("_T", bound=type)

_CACHE = "use ds.cache(filename)"
_CSV = 'use Dataset.from_arrow(pyarrow.dataset.dataset(path, format="csv"))'
_DEVICE = "use ds.prefetch(n), and move each batch to the device with your framework"
_NEXT = "use next(iterator, default)"
_PICKLE = "use pickle, which takes a Dataset"
_RAGGED = "use ds.padded_batch(n), or ds.batch(n, collate_fn=list)"
_REDUCER = "use ds.reduce with a dict for its state, or ds.group_by_window"
_SHARD = "use ds.shard(num_shards, index)"
_SPARSE = "use ds.padded_batch(n), or build the sparse array in ds.batch(n, collate_fn=...)"
_TABLE = "use dict(ds) on a Dataset of pairs, and look keys up in a map"

ADVICE = {
    "data": {
        "IteratorSpec": "use ds.element_spec",
        "NumpyIterator": "use data.Iterator, which has state_dict and load_state_dict",
    },
    "data.Dataset": {
        "fingerprint": "use a name of your own, since Python functions have no stable hash",
        "ragged_batch": _RAGGED,
        "snapshot": _CACHE,
        "sparse_batch": _SPARSE,
    },
    "data.experimental": {
        "CsvDataset": _CSV,
        "DatasetInitializer": _TABLE,
        "Optional": _NEXT,
        "Reducer": _REDUCER,
        "SHARD_HINT": _SHARD,
        "SqlDataset": "use Dataset.from_generator with a function that returns a database cursor",
        "TFRecordWriter": "use data.io.TFRecordWriter, and write each element",
        "assert_cardinality": "use ds.take(n), and give the length to whatever needs it",
        "at": "use ds.skip(index).take(1).get_single_element()",
        "copy_to_device": _DEVICE,
        "dense_to_ragged_batch": _RAGGED,
        "dense_to_sparse_batch": _SPARSE,
        "distributed_save": _CACHE,
        "enable_debug_mode": "use a debugger as it is, since functions run as plain Python",
        "from_variant": _PICKLE,
        "get_model_proto": "use ds.make_iterator(profile=True) and iterator.profile()",
        "get_next_as_optional": _NEXT,
        "group_by_reducer": _REDUCER,
        "index_table_from_dataset": _TABLE,
        "load": "use Dataset.load",
        "make_batched_features_dataset": "use TFRecordDataset, batch and data.io.parse_example",
        "make_csv_dataset": _CSV,
        "make_saveable_from_iterator": "use iterator.state_dict()",
        "pad_to_cardinality": "use ds.concatenate(padding.repeat()).take(n)",
        "prefetch_to_device": _DEVICE,
        "save": "use ds.save",
        "service": "use ds.map(f, executor=...) to spread the work, or ds.shard",
        "snapshot": _CACHE,
        "table_from_dataset": _TABLE,
        "to_variant": _PICKLE,
    },
}


def no_attribute(owner: str, name: str) -> AttributeError:
    if name in ADVICE[owner]:
        return AttributeError(f"cachecore has no {owner}.{name}: {ADVICE[owner][name]}")
    return AttributeError(f"module 'cachecore.{owner}' has no attribute {name!r}")


class _MissingMethod:
    # Unlike `__getattr__`, this works on the class too, and slows no other attribute.
    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise no_attribute("data.Dataset", self.name)


def explain_missing_methods(dataset_class: _T) -> _T:
    for name in ADVICE["data.Dataset"]:
        setattr(dataset_class, name, _MissingMethod(name))
    return dataset_class
