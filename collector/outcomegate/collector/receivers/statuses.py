"""Maps errors to HTTP and gRPC responses."""

from dataclasses import dataclass

from outcomegate.core.errors import (
    AccessError,
    BusyError,
    ForbiddenError,
    NotFoundError,
    RateLimitError,
    ResultTooLargeError,
    TooLargeError,
    UnsupportedError,
    UserError,
)

RETRY_AFTER_SECONDS = 1
ERROR_CODE_HEADER = "Outcomegate-Error-Code"
ERROR_CODES: dict[type[UserError], str] = {ResultTooLargeError: "result-too-large"}
"""The value of ERROR_CODE_HEADER for each exception class that its HTTP status does not identify."""

# HTTP status and gRPC code. Exporters retry only the statuses of BusyError and its subclasses.
STATUS_CODES: dict[type[UserError], tuple[int, str]] = {
    AccessError: (401, "UNAUTHENTICATED"),
    ForbiddenError: (403, "PERMISSION_DENIED"),
    NotFoundError: (404, "NOT_FOUND"),
    TooLargeError: (413, "RESOURCE_EXHAUSTED"),
    UnsupportedError: (415, "INVALID_ARGUMENT"),
    RateLimitError: (429, "UNAVAILABLE"),
    BusyError: (503, "UNAVAILABLE"),
    UserError: (400, "INVALID_ARGUMENT"),
}
_HEADERS: dict[type[UserError], dict[str, str]] = {
    BusyError: {"Retry-After": str(RETRY_AFTER_SECONDS)},
    AccessError: {"WWW-Authenticate": "Bearer"},
    **{error_class: {ERROR_CODE_HEADER: code} for error_class, code in ERROR_CODES.items()},
}


@dataclass(frozen=True)
class ErrorResponse:
    """The status, message and headers of an error response, for either transport."""

    http_status: int
    grpc_code: str
    message: str
    """Truncated to fit in a gRPC trailer."""
    http_headers: dict[str, str]


def build_error_response(error: UserError) -> ErrorResponse:
    """Return the response for `error`, and clear its tracebacks.

    A traceback forms a reference cycle with the request's future, which would retain the payload until a GC.
    """
    cause: BaseException | None = error
    while cause:
        cause.__traceback__ = None
        cause = cause.__context__
    status, code = next(codes for error_class, codes in STATUS_CODES.items() if isinstance(error, error_class))
    headers = next((headers for error_class, headers in _HEADERS.items() if isinstance(error, error_class)), {})
    return ErrorResponse(status, code, str(error).encode(errors="replace")[:1000].decode(errors="ignore"), headers)
