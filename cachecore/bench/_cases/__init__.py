"""Every case, in the order in which they run. Importing this loads no peer and no framework."""

from cachecore.bench._cases import (
    decorators,
    files,
    handles,
    mapping,
    pipelines,
    pools,
    runtime,
    scale,
    segment,
    servers,
    training,
    values,
)

_ALL = [
    *segment.CASES,
    *handles.CASES,
    *runtime.CASES,
    *decorators.CASES,
    *values.CASES,
    *mapping.CASES,
    *pools.CASES,
    *servers.CASES,
    *pipelines.CASES,
    *training.CASES,
    *files.CASES,
    *scale.CASES,
]

HEADLINES = ("segment-hit", "handle-hit")
CASES = {case.name: case for case in sorted(_ALL, key=lambda case: case.name not in HEADLINES)}
