"""The status codes, the exception for each, and short ways to make one."""

from collections.abc import Callable
from typing import Any, ClassVar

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
    """A failure with a status code. Each code has a subclass."""

    # Set once the message names a node, so that enclosing calls do not name theirs too.
    _located = False

    def __init__(self, node_def: Any, op: Any, message: str, error_code: int, *args: Any) -> None:
        super().__init__()
        self._node_def = node_def
        self._op = op
        self._message = message
        self._error_code = error_code
        self._payloads = args[0] if args else {}

    @property
    def message(self) -> str:
        """What went wrong."""
        return self._message

    @property
    def op(self) -> Any:
        """The operation that failed, or None."""
        return self._op

    @property
    def node_def(self) -> Any:
        """The NodeDef of the operation that failed, or None."""
        return self._node_def

    @property
    def error_code(self) -> int:
        """The status code."""
        return self._error_code

    @property
    def experimental_payloads(self) -> Any:
        """Extra details, by key."""
        return self._payloads

    def __str__(self) -> str:
        return self._message

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._message!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._node_def, self._op, self._message, self._error_code)


class _CodedError(OpError):
    _code: ClassVar[int]

    def __init__(self, node_def: Any, op: Any, message: str, *args: Any) -> None:
        super().__init__(node_def, op, message, self._code, *args)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._node_def, self._op, self._message)


class CancelledError(_CodedError):
    """The work was cancelled."""

    _code = CANCELLED


class UnknownError(_CodedError):
    """A failure that fits no other code."""

    _code = UNKNOWN


class InvalidArgumentError(_CodedError):
    """An argument or a graph is wrong."""

    _code = INVALID_ARGUMENT


class DeadlineExceededError(_CodedError):
    """The time allowed ran out."""

    _code = DEADLINE_EXCEEDED


class NotFoundError(_CodedError):
    """A file or a resource does not exist."""

    _code = NOT_FOUND


class AlreadyExistsError(_CodedError):
    """Something to be created exists already."""

    _code = ALREADY_EXISTS


class PermissionDeniedError(_CodedError):
    """The caller may not do this."""

    _code = PERMISSION_DENIED


class ResourceExhaustedError(_CodedError):
    """Memory or a stated limit ran out."""

    _code = RESOURCE_EXHAUSTED


class FailedPreconditionError(_CodedError):
    """Something is not in the state that the work needs."""

    _code = FAILED_PRECONDITION


class AbortedError(_CodedError):
    """The work was given up because of other work."""

    _code = ABORTED


class OutOfRangeError(_CodedError):
    """The work went past the end of its input."""

    _code = OUT_OF_RANGE


class UnimplementedError(_CodedError):
    """Headrace lacks what the work needs."""

    _code = UNIMPLEMENTED


class InternalError(_CodedError):
    """Headrace broke one of its own rules."""

    _code = INTERNAL


class UnavailableError(_CodedError):
    """A service cannot be reached for now."""

    _code = UNAVAILABLE


class DataLossError(_CodedError):
    """A file is damaged."""

    _code = DATA_LOSS


class UnauthenticatedError(_CodedError):
    """The caller has no valid credentials."""

    _code = UNAUTHENTICATED


def _maker(kind: type[_CodedError]) -> Callable[[str], OpError]:
    return lambda message: kind(None, None, message)


# Kernels and rules write only "requirement, got value"; `locate` adds the op, inputs and node.
invalid = _maker(InvalidArgumentError)
unimplemented = _maker(UnimplementedError)
not_found = _maker(NotFoundError)
already_exists = _maker(AlreadyExistsError)
data_loss = _maker(DataLossError)
failed_precondition = _maker(FailedPreconditionError)
out_of_range = _maker(OutOfRangeError)
exhausted = _maker(ResourceExhaustedError)
permission_denied = _maker(PermissionDeniedError)
deadline_exceeded = _maker(DeadlineExceededError)
cancelled = _maker(CancelledError)
internal = _maker(InternalError)


def locate(error: OpError, before: str, after: str) -> OpError:
    """Say where `error` arose, unless it already does."""
    if not error._located:
        error._message = f"{before}{error._message}{after}"
        error._located = True
    return error


class OperatorNotAllowedInGraphError(TypeError):
    """A traced tensor was used where Python needs its value."""
