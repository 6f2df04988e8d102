"""What belongs to one call of a CapturedFunction. It is made only if the call asks for it."""

import itertools

from cachecore import _core
from cachecore._cancellation import CancellationManager
from cachecore._mixins import Described, StaysInProcess

step_ids = itertools.count(-1, -1)


class ScopedStepContainer(_core.ScopedStepContainer, Described, StaysInProcess):
    """A step's resources by name. They are disposed, newest first, when the step ends."""

    __slots__ = ()
    _send_instead = "the resources' factories"


class Step:
    """One call: its negative `id`, its `container` and its `cancellation_manager`."""

    __slots__ = ("__weakref__", "_links", "cancellation_manager", "container", "id")

    def __init__(self, _scope: tuple[CancellationManager, ...]) -> None:
        self.id = next(step_ids)
        self.container = ScopedStepContainer()
        self.container._open(f"__per_step_{self.id}", listed=False)
        self.cancellation_manager = CancellationManager()
        cancel = self.cancellation_manager.start_cancel
        self._links = [(parent, parent.register_callback(cancel)) for parent in _scope]

    def __repr__(self) -> str:
        return f"<Step {self.id}>"

    def _finish(self) -> None:
        try:
            for parent, token in self._links:
                parent.deregister_callback(token)
            self.cancellation_manager._callbacks.clear()
        finally:
            self.container._clean()


def current_step() -> Step:
    """The step of the innermost CapturedFunction call on this thread.

    Raises FailedPreconditionError outside one.
    """
    return _core.step_of_this_call(Step)
