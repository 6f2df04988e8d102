"""The Dataset class, with the methods that use a pipeline.

Those that add a stage, which checks the arguments, are in base classes: one family to a file.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cachecore import IteratorContext
from cachecore._base.checks import check_callable, check_text
from cachecore.data._dataset.batches import BatchMethods
from cachecore.data._dataset.combinations import CombiningMethods
from cachecore.data._dataset.functions import FunctionMethods
from cachecore.data._dataset.order import OrderMethods
from cachecore.data._dataset.sources import SourceMethods
from cachecore.data._handoff.methods import HandOffMethods
from cachecore.data._iterators import END_OF_SEQUENCE, Iterator
from cachecore.data._missing import explain_missing_methods
from cachecore.data._options import Options, options_of, settings_of
from cachecore.data._stages import checks, description, inference, mapping, pickling
from cachecore.data._stages.checks import Function
from cachecore.data._stages.options import WithOptions
from cachecore.data._stages.stage import INFINITE, UNKNOWN
from cachecore.errors import InvalidArgumentError


@explain_missing_methods
class Dataset(
    SourceMethods, FunctionMethods, BatchMethods, OrderMethods, CombiningMethods, HandOffMethods
):
    """An immutable description of a sequence of elements, with the methods of `tf.data.Dataset`.

    Start from a source such as `Dataset.from_tensor_slices`. Each method returns a new Dataset,
    and each `iter(dataset)` starts a fresh pass. Elements are any objects.

    A function is a plain callable or a CapturedFunction. It gets the element as its one argument,
    except that a plain tuple is unpacked. An exception takes the place of its element, and the
    next `next()` goes on.

    Arguments are checked when a stage is added: a wrong type gives `TypeError`, and a wrong value
    or a pipeline more than 1,000 stages deep gives `InvalidArgumentError`.

    Raises
    ------
    TypeError
        If the class is called, instead of one of its sources.

    Examples
    --------
    >>> dataset = Dataset.range(10).filter(lambda x: x % 2 == 0).map(lambda x: x * x).batch(3)
    >>> [batch.tolist() for batch in dataset]
    [[0, 4, 16], [36, 64]]
    """

    __slots__ = ("__weakref__",)
    __module__ = "cachecore.data"

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("a Dataset must come from a source such as Dataset.from_iterable")

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        """Returns `transformation_func(self)`, so that a function can stand in a chain of methods.

        Parameters
        ----------
        transformation_func : callable
            Takes a Dataset and returns one.

        Raises
        ------
        TypeError
            If it is not callable, or returns no Dataset.

        Examples
        --------
        >>> list(Dataset.range(5).apply(lambda dataset: dataset.skip(1).take(2)))
        [1, 2]
        """
        check_callable(transformation_func, "transformation_func")
        result = transformation_func(self)
        checks.dataset(result, "the result of transformation_func")
        return result

    def with_options(self, options: Options, name: str | None = None) -> Dataset:
        """The same elements, with options for the whole pipeline, before this stage and after it.

        Parameters
        ----------
        options : Options
            They are copied. Where an earlier stage has set the same option, this one wins.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `options` is not an Options.
        """
        return self._from_stage(WithOptions(self._stage, settings_of(options), name))

    def options(self) -> Options:
        """The options of the whole pipeline.

        Returns
        -------
        Options
            What every `with_options` has set, merged. Changing it raises `InvalidArgumentError`.
        """
        return options_of(self._stage)

    @property
    def element_spec(self) -> Any:
        """A TensorSpec for each leaf of an element, nested as the elements are.

        It is derived from the stages where they tell. After a function, or an iterable without
        declared types, it is read from the first element, once, and sizes are None unless a later
        stage fixes them. That runs the functions, but counts as no pass, and what it takes
        from a generator or an iterator goes to the next one.

        Raises
        ------
        FailedPreconditionError
            If an element is needed and there is none, or if datasets that were put together differ
            in structure or dtype.

        Examples
        --------
        >>> Dataset.range(9).map(lambda x: np.ones(x)).batch(4, drop_remainder=True).element_spec
        TensorSpec(shape=(4, None), dtype=float64, name=None)
        """
        return inference.element_spec(self._stage, Dataset)

    def cardinality(self) -> int:
        """The number of elements, as far as it is known without running the pipeline.

        Returns
        -------
        int
            The number, `INFINITE_CARDINALITY` or `UNKNOWN_CARDINALITY`. It assumes no error and no
            early end.

        Examples
        --------
        >>> Dataset.range(10).batch(4).cardinality()
        3
        """
        count: int = self._stage.cardinality
        return count

    def reduce(self, initial_state: Any, reduce_func: Function, name: str | None = None) -> Any:
        """Runs one pass, and folds its elements into one value.

        Parameters
        ----------
        initial_state : object
            The first state. Arrays and built-in containers in it are copied.
        reduce_func : callable or CapturedFunction
            `reduce_func(state, element)` returns the new state.
        name : str, optional
            A label for the stage.

        Returns
        -------
        object
            The last state.

        Raises
        ------
        Exception
            The first error of the pipeline or of `reduce_func`, which ends the pass.

        Examples
        --------
        >>> Dataset.range(5).reduce(0, lambda total, x: total + x)
        10
        """
        stage = mapping.Reduce(self._stage, initial_state, reduce_func, name)
        with Iterator(Dataset._from_stage(stage)) as iterator:
            return next(iterator)

    def get_single_element(self, name: str | None = None) -> Any:
        """Runs one pass, and returns its only element.

        Parameters
        ----------
        name : str, optional
            Has no effect.

        Raises
        ------
        InvalidArgumentError
            If there is no element, or more than one.

        Examples
        --------
        >>> Dataset.range(3).batch(8).get_single_element()
        array([0, 1, 2])
        """
        if name is not None:
            check_text(name, "name")
        with Iterator(self) as iterator:
            if (element := next(iterator, END_OF_SEQUENCE)) is END_OF_SEQUENCE:
                raise InvalidArgumentError("get_single_element: the dataset is empty")
            if next(iterator, END_OF_SEQUENCE) is not END_OF_SEQUENCE:
                raise InvalidArgumentError("get_single_element: there is more than one element")
        return element

    def make_iterator(
        self, ctx: IteratorContext | None = None, *, epoch: int | None = None, profile: bool = False
    ) -> Iterator:
        """Starts a fresh pass, whose functions are instantiated in `ctx`.

        Parameters
        ----------
        ctx : IteratorContext, optional
            Holds the library in which named functions are found. By default, a new context.
        epoch : int, optional
            Decides every seeded choice, so the pass is the same in any process and whatever was
            iterated before. Epoch 0 is the first pass of a new Dataset. A source's `set_epoch` is
            called with it. By default, this is the Dataset's next pass, as with `iter`.
        profile : bool, default False
            Whether to time every stage, for the iterator's `profile()`.

        Returns
        -------
        Iterator
            The pass. Close it, or use it in a `with` block, to stop early.

        Raises
        ------
        TypeError
            If `ctx` is not an IteratorContext.
        InvalidArgumentError
            If `epoch` is negative.
        NotFoundError
            If a CapturedFunction names a function that the context does not have.

        Examples
        --------
        >>> with Dataset.range(10).make_iterator() as iterator:
        ...     next(iterator)
        0
        """
        return Iterator(self, ctx, epoch=epoch, profile=profile)

    def as_numpy_iterator(self) -> Iterator:
        """The same as `iter(self)`, since elements need no conversion.

        Returns
        -------
        Iterator
            The pass. Close it, or use it in a `with` block, to stop early.

        Examples
        --------
        >>> list(Dataset.range(3).as_numpy_iterator())
        [0, 1, 2]
        """
        return iter(self)

    def __iter__(self) -> Iterator:
        """Starts a fresh pass."""
        return Iterator(self)

    def __len__(self) -> int:
        """The cardinality, or `TypeError` where that is infinite or unknown."""
        if (count := self.cardinality()) < 0:
            raise TypeError(f"the length of this dataset is {self._length_in_words()}")
        return count

    def __bool__(self) -> bool:
        """Always True, whatever the length."""
        return True

    def __repr__(self) -> str:
        return f"<Dataset of length {self._length_in_words()}>"

    def _description(self) -> list[Any]:
        """What stands for it in a store's keys."""
        return description.describe(self._stage)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (pickling.save(self._stage),)

    def __copy__(self) -> Dataset:
        return self

    def _length_in_words(self) -> str:
        count = self.cardinality()
        return {INFINITE: "infinite", UNKNOWN: "unknown"}.get(count) or str(count)


# Stored pickles name this function and have this argument. Where a method of Dataset is a stage's
# function, as in `flat_map(Dataset.range)`, those of version 0.1 name the class in this module too.
def _restore(nodes: list[pickling.Node]) -> Dataset:
    return Dataset._from_stage(pickling.load(nodes))
