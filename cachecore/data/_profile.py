"""What `Iterator.profile` returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StageProfile:
    """What one stage has done so far, over all its passes.

    Attributes
    ----------
    name : str
        The stage's `name`, or else its operation. The stages of inner datasets are added up, under
        names such as `"interleave/map"`.
    elements : int
        How many it has handed on.
    seconds : float
        The time of its own work, without its inputs', summed over its threads.
    waited : float
        How long it has waited for its inputs or its threads while an element was wanted.
    threads : int
        How many threads share that work now.
    buffered_bytes : int
        The most bytes of arrays and text that it has held at once.
    """

    __module__ = "cachecore.data"

    name: str
    elements: int
    seconds: float
    waited: float
    threads: int
    buffered_bytes: int


@dataclass(frozen=True)
class Profile:
    """Where the time of a pass went, from `iterator.profile()`. It prints as a table.

    Attributes
    ----------
    stages : tuple of StageProfile
        The stages, each after its inputs.

    Examples
    --------
    >>> iterator = Dataset.range(6).batch(2).make_iterator(profile=True)
    >>> batches = list(iterator)
    >>> [(stage.name, stage.elements) for stage in iterator.profile().stages]
    [('range', 6), ('batch', 3)]
    """

    __module__ = "cachecore.data"

    stages: tuple[StageProfile, ...]

    @property
    def bottleneck(self) -> StageProfile:
        """The stage with the most seconds of work for each of its threads."""
        return max(self.stages, key=lambda stage: stage.seconds / stage.threads)

    def __str__(self) -> str:
        width = max(len("stage"), *(len(stage.name) for stage in self.stages))
        lines = [f"{'stage':{width}}    elements   seconds    waited  threads  buffered MiB"]
        bottleneck = self.bottleneck
        for stage in self.stages:
            lines.append(
                f"{stage.name:{width}}  {stage.elements:10,}{stage.seconds:10.3f}"
                f"{stage.waited:10.3f}{stage.threads:9}{stage.buffered_bytes / 2**20:14.1f}"
                + ("  <- bottleneck" if stage is bottleneck else "")
            )
        return "\n".join(lines)
