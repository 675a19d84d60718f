"""Exceptions whose messages are written for the user. Any other exception indicates a bug."""


class UserError(Exception):
    """Invalid usage or input. The message names the cause."""


class TooLargeError(UserError):
    """The input exceeds a documented size limit."""


class ResultTooLargeError(UserError):
    """A query result exceeds `limits.query_rows` or `limits.query_result_mib`. A narrower query may succeed."""


class UnsupportedError(UserError):
    """The content type or encoding is not supported."""


class AccessError(UserError):
    """The bearer token is missing or invalid."""


class ForbiddenError(UserError):
    """The token is valid but does not permit the request."""


class NotFoundError(UserError):
    """The requested item is not in the store."""


class BusyError(UserError):
    """A transient failure: the same request may succeed when retried."""


class RateLimitError(BusyError):
    """A token has exceeded its `requests_per_second`."""
