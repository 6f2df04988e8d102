"""One exception class for each status code, named as in `tf.errors`."""

import enum
from typing import Any, overload

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "CancelledError",
    "Code",
    "DataLossError",
    "DeadlineExceededError",
    "FailedPreconditionError",
    "InternalError",
    "InvalidArgumentError",
    "NotFoundError",
    "OpError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
]


class Code(enum.IntEnum):
    """TensorFlow's status codes."""

    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class OpError(Exception):
    """The base class of cachecore's errors, made from `(message)` or `(node_def, op, message)`.

    Exceptions from your own code are never wrapped in one.

    Parameters
    ----------
    node_def, op : object
        Where the error arose, as in `tf.errors`. They are only stored, and None if left out.
    message : str
        What went wrong.

    Attributes
    ----------
    error_code : Code
        The status that the class stands for.

    Examples
    --------
    >>> error = errors.NotFoundError("no such model")
    >>> error.error_code.name, error.message
    ('NOT_FOUND', 'no such model')
    """

    error_code: Code = Code.UNKNOWN
    message: str
    node_def: Any
    op: Any

    @overload
    def __init__(self, message: str) -> None: ...
    @overload
    def __init__(self, node_def: Any, op: Any, message: str) -> None: ...
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        fields = ("message",) if len(args) + len(kwargs) == 1 else ("node_def", "op", "message")
        given = dict(zip(fields, args, strict=False), **kwargs)
        if len(args) + len(kwargs) != len(fields) or given.keys() != set(fields):
            raise TypeError(f"{type(self).__name__} takes (message) or (node_def, op, message)")
        self.message = given["message"]
        self.node_def = given.get("node_def")
        self.op = given.get("op")
        super().__init__(self.message)


class CancelledError(OpError):
    """The work was called off."""

    error_code = Code.CANCELLED


class UnknownError(OpError):
    """A failure that fits no other status."""

    error_code = Code.UNKNOWN


class InvalidArgumentError(OpError, ValueError):
    """An argument has the right type and a wrong value."""

    error_code = Code.INVALID_ARGUMENT


class DeadlineExceededError(OpError, TimeoutError):
    """The time allowed ran out."""

    error_code = Code.DEADLINE_EXCEEDED


class NotFoundError(OpError, LookupError):
    """No file, session, function or handle goes by that name."""

    error_code = Code.NOT_FOUND


class AlreadyExistsError(OpError):
    """The name is taken."""

    error_code = Code.ALREADY_EXISTS


class PermissionDeniedError(OpError):
    """The caller may not do this."""

    error_code = Code.PERMISSION_DENIED


class ResourceExhaustedError(OpError):
    """Memory, a quota or another resource ran out."""

    error_code = Code.RESOURCE_EXHAUSTED


class FailedPreconditionError(OpError):
    """The object is in no state for this call: it is closed, for instance."""

    error_code = Code.FAILED_PRECONDITION


class AbortedError(OpError):
    """The work was given up, usually over a conflict."""

    error_code = Code.ABORTED


class OutOfRangeError(OpError):
    """A read went past the end. From a `map` function, it ends that stage."""

    error_code = Code.OUT_OF_RANGE


class UnimplementedError(OpError):
    """cachecore does not do this."""

    error_code = Code.UNIMPLEMENTED


class InternalError(OpError):
    """Something that should always hold does not."""

    error_code = Code.INTERNAL


class UnavailableError(OpError):
    """A service is out of reach for now."""

    error_code = Code.UNAVAILABLE


class DataLossError(OpError):
    """Data is lost or corrupt."""

    error_code = Code.DATA_LOSS


class UnauthenticatedError(OpError):
    """The caller's identity is not established."""

    error_code = Code.UNAUTHENTICATED
