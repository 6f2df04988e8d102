"""What belongs to one call of a CapturedFunction. It is made only if the call asks for it."""

import itertools

from cachecore import _core
from cachecore._cancellation import CancellationManager
from cachecore._mixins import Described, StaysInProcess

step_ids = itertools.count(-1, -1)


class ScopedStepContainer(_core.ScopedStepContainer, Described, StaysInProcess):
    """Resources, by name, that last for one call of a CapturedFunction.

    Get it as `current_step().container`. However the call ends, its resources are then disposed,
    newest first.

    Examples
    --------
    >>> def work():
    ...     current_step().container.lookup_or_create("file", lambda: "a file", dispose=print)
    ...     print("working")
    >>> CapturedFunction(work).run(IteratorContext(), [])
    working
    a file
    """

    __slots__ = ()
    _send_instead = "the resources' factories"


class Step:
    """One call of a CapturedFunction. The function gets it from `current_step()`.

    Attributes
    ----------
    id : int
        A negative number that no other step in this process has.
    container : ScopedStepContainer
        Resources that are disposed when the call ends.
    cancellation_manager : CancellationManager
        Tells whether the call is no longer wanted, as when its function or iterator is closed, or
        the step that called it is cancelled.
    """

    __slots__ = ("__weakref__", "_scope", "cancellation_manager", "container", "id")

    def __init__(self, _scope: tuple[CancellationManager, ...]) -> None:
        self.id = next(step_ids)
        self.container = ScopedStepContainer()
        self.container._open(f"__per_step_{self.id}", listed=False)
        self.cancellation_manager = CancellationManager()
        self._scope = _scope  # The engine links the manager to these, and finishes the step.

    def __repr__(self) -> str:
        return f"<Step {self.id}>"


def current_step() -> Step:
    """The `Step` of the innermost CapturedFunction call that is running on this thread.

    Raises
    ------
    FailedPreconditionError
        If no such call is running.

    Examples
    --------
    >>> def is_wanted():
    ...     return not current_step().cancellation_manager.is_cancelled()
    >>> CapturedFunction(is_wanted).run(IteratorContext(), [])
    True
    """
    return _core.step_of_this_call(Step)
