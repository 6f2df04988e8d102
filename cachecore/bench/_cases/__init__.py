"""Every case, in the order in which they run. Importing this loads no peer and no framework."""

from cachecore.bench._cases import (
    crowds,
    decorators,
    files,
    free_threads,
    handles,
    large,
    mapping,
    pipelines,
    pools,
    ported,
    real_keys,
    results,
    runtime,
    scale,
    segment,
    servers,
    startup,
    training,
    values,
)

_ALL = [
    *segment.CASES,
    *handles.CASES,
    *runtime.CASES,
    *decorators.CASES,
    *real_keys.CASES,
    *free_threads.CASES,
    *values.CASES,
    *results.CASES,
    *mapping.CASES,
    *pools.CASES,
    *servers.CASES,
    *crowds.CASES,
    *pipelines.CASES,
    *training.CASES,
    *files.CASES,
    *ported.CASES,
    *scale.CASES,
    *large.CASES,
    *startup.CASES,
]

HEADLINES = ("segment-hit", "handle-hit")
CASES = {case.name: case for case in sorted(_ALL, key=lambda case: case.name not in HEADLINES)}
