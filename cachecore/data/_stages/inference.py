"""Finding a pipeline's element spec: from its stages, and where they can't tell, by reading."""

import weakref
from collections.abc import Callable
from typing import Any

from cachecore.data._iterators import END_OF_SEQUENCE, DatasetBase, Iterator, map_leaves
from cachecore.data._stages import specs
from cachecore.data._stages.options import FirstPass
from cachecore.data._stages.stage import Stage
from cachecore.errors import FailedPreconditionError

# A later stage may drop errors and Nones, so the first outcome need not be typical.
_MAX_ATTEMPTS = 100

_READ: weakref.WeakKeyDictionary[Stage, Any] = weakref.WeakKeyDictionary()


def element_spec(root: Stage, dataset_class: type[DatasetBase]) -> Any:
    def read_once(stage: Stage) -> Any:
        if stage not in _READ:
            spec = specs.of_value(_one_element(stage, dataset_class), has_sizes=False)
            rows = stage.rows_per_element()
            _READ[stage] = spec if rows is None else specs.with_rows(spec, rows)
        return _READ[stage]

    # With containers of its own, which the caller may change.
    return map_leaves(lambda leaf: leaf, _walk(root, read_once))


def derived_spec(root: Stage) -> Any:
    """The spec, or NotImplemented if that would take reading an element."""
    return _walk(root, lambda stage: NotImplemented)


def _walk(root: Stage, read: Callable[[Stage], Any]) -> Any:
    # Pipelines may be deep, so this does not recurse.
    found: dict[Stage, Any] = {}
    waiting = [root]
    while waiting:
        stage = waiting[-1]
        sources = stage.spec_inputs()
        if missing := [source for source in sources if source not in found]:
            waiting += missing
            continue
        spec = stage.compute_spec([found[source] for source in sources])
        found[waiting.pop()] = spec = read(stage) if spec is NotImplemented else spec
        if spec is NotImplemented:
            return spec
    return found[root]


def _one_element(stage: Stage, dataset_class: type[DatasetBase]) -> Any:
    subject = f"the element_spec of {stage.label} is read from an element"
    failure, has_none = None, False
    peeking = dataset_class._from_stage(FirstPass(stage, peeks=True))
    # With an epoch, no pass is counted.
    with Iterator(peeking, epoch=0) as iterator:
        for _ in range(_MAX_ATTEMPTS):
            try:
                element = next(iterator, END_OF_SEQUENCE)
            except Exception as error:
                failure = failure or error
                continue
            if element is END_OF_SEQUENCE:
                break
            if element is not None:
                return element
            has_none = True
    if has_none:
        return None
    if failure is None:
        raise FailedPreconditionError(f"{subject}, but there is none")
    raise FailedPreconditionError(f"{subject}, but reading gave {failure!r}") from failure
