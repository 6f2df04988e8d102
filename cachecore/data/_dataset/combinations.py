"""The methods of Dataset that put several sequences together."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from cachecore.data._iterators import DatasetBase
from cachecore.data._stages import (
    combining,
    sampling,
)
from cachecore.data._stages.sharding import with_branches_apart

if TYPE_CHECKING:
    from cachecore.data._dataset import Dataset


class CombiningMethods(DatasetBase):
    __slots__ = ()

    @classmethod
    def zip(cls, *args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """Elements of several datasets side by side, up to the end of the shortest.

        Parameters
        ----------
        *args : Dataset, or tuples and dicts of them
            The inputs. Each element is nested as they are.
        datasets : tuple or dict, optional
            The same, by keyword.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If an input is not a Dataset, or not exactly one of `args` and `datasets` is given.

        Examples
        --------
        >>> list(Dataset.zip(Dataset.range(5), Dataset.from_iterable("ab")))
        [(0, 'a'), (1, 'b')]
        """
        stage = combining.Zip(args, datasets, name)
        return cls._from_stage(with_branches_apart(stage))

    def enumerate(self, start: int = 0, name: str | None = None) -> Dataset:
        """Pairs of an index and an element. An error uses up an index.

        Parameters
        ----------
        start : int, default 0
            The first index.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `start` is not an integer.

        Examples
        --------
        >>> list(Dataset.from_iterable("ab").enumerate(1))
        [(1, 'a'), (2, 'b')]
        """
        return self._from_stage(combining.Enumerate(self._stage, start, name))

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        """This dataset's elements, then another's.

        Parameters
        ----------
        dataset : Dataset
            What comes second.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `dataset` is not a Dataset.

        Examples
        --------
        >>> list(Dataset.range(2).concatenate(Dataset.range(7, 9)))
        [0, 1, 7, 8]
        """
        stage = combining.Concatenate(self._stage, dataset, name)
        return self._from_stage(with_branches_apart(stage))

    @classmethod
    def choose_from_datasets(
        cls,
        datasets: Iterable[Dataset],
        choice_dataset: Dataset,
        stop_on_empty_dataset: bool = True,
    ) -> Dataset:
        """For each number that `choice_dataset` gives, the next element of that dataset.

        Parameters
        ----------
        datasets : list of Dataset
            What to choose from.
        choice_dataset : Dataset
            Gives positions in `datasets`.
        stop_on_empty_dataset : bool, default True
            Whether to end when a dataset is chosen that has ended, or to pass over that choice.

        Raises
        ------
        InvalidArgumentError
            If `datasets` is empty. Also in the place of a choice that is no position in it.

        Examples
        --------
        >>> letters = [Dataset.from_iterable("ab"), Dataset.from_iterable("XY")]
        >>> "".join(Dataset.choose_from_datasets(letters, Dataset.from_iterable([1, 0, 0, 1])))
        'XabY'
        """
        stage = sampling.Choose(datasets, choice_dataset, stop_on_empty_dataset)
        return cls._from_stage(with_branches_apart(stage))

    @classmethod
    def sample_from_datasets(
        cls,
        datasets: Iterable[Dataset],
        weights: Any = None,
        seed: int | None = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> Dataset:
        """Takes each element from a dataset that is drawn at random.

        Parameters
        ----------
        datasets : list of Dataset
            What to draw from.
        weights : list of numbers, or Dataset of such lists, optional
            The chance of each, in any scale. One with weight 0 is never read. By default, equal.
        seed : int, optional
            Makes the draws repeatable, though not those of tf.data. By default, it is random.
        stop_on_empty_dataset : bool, default False
            Whether to end when a dataset is drawn that has ended, or to go on with the others.
        rerandomize_each_iteration : bool, optional
            Whether each pass has new draws. By default it has, unless there is a seed.

        Raises
        ------
        InvalidArgumentError
            If `datasets` is empty, or the weights are negative, all zero, or not one for each.

        Examples
        --------
        >>> sorted(Dataset.sample_from_datasets([Dataset.range(2), Dataset.range(8, 10)], [3, 1]))
        [0, 1, 8, 9]
        """
        stage = sampling.Sample(
            datasets, weights, seed, stop_on_empty_dataset, rerandomize_each_iteration
        )
        return cls._from_stage(with_branches_apart(stage))
