"""Reads HTTP bodies with a size limit, a read timeout and a memory limit across all requests."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from starlette.requests import ClientDisconnect, Request

from outcomegate.collector.otlp.compression import decompress
from outcomegate.collector.otlp.signals import MAX_REQUEST_BYTES
from outcomegate.core.errors import BusyError, TooLargeError, UserError

MAX_IN_FLIGHT_BYTES = 128 * 2**20
READ_TIMEOUT_SECONDS = 30


def get_media_type(request: Request) -> str:
    """Return the request's Content-Type in lower case, without parameters."""
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


class BodyReader:
    """Reads bodies on one event loop. It has a dedicated thread pool, so that slow queries cannot delay it."""

    def __init__(self, max_body_bytes: int = MAX_REQUEST_BYTES) -> None:
        self._max_body_bytes = max_body_bytes
        self._max_in_flight_bytes = max(MAX_IN_FLIGHT_BYTES, max_body_bytes)
        self._in_flight_bytes = 0
        self._executor = ThreadPoolExecutor(2, "body")

    async def read[Result](
        self, request: Request, handle_body: Callable[[bytes], Result], *, is_nonblocking: bool = False
    ) -> Result:
        """Return the result of `handle_body` for the decompressed body of `request`.

        `handle_body` runs on a thread, unless `is_nonblocking` is true and the body is not compressed.
        """
        chunks: list[bytes] = []
        size = 0
        try:
            self._check_body_size(int(request.headers.get("content-length", 0)))
            async with asyncio.timeout(READ_TIMEOUT_SECONDS) as timeout:
                async for chunk in request.stream():
                    size += len(chunk)
                    self._in_flight_bytes += len(chunk)
                    self._check_body_size(size)
                    if self._in_flight_bytes > self._max_in_flight_bytes:
                        raise BusyError(
                            f"in-flight request bodies exceed the limit of {self._max_in_flight_bytes // 2**20} MiB"
                        )
                    chunks.append(chunk)
                    timeout.reschedule(asyncio.get_running_loop().time() + READ_TIMEOUT_SECONDS)
            body = b"".join(chunks)
            chunks.clear()
            encoding = request.headers.get("content-encoding", "").strip().lower()
            if is_nonblocking and not encoding:
                return handle_body(body)
            future = self._executor.submit(
                lambda: handle_body(decompress(body, encoding or "identity", self._max_body_bytes))
            )
            return await asyncio.wrap_future(future)
        except ClientDisconnect:
            raise UserError("the client disconnected before the end of the body") from None
        except TimeoutError:
            raise BusyError(f"read timeout: received no body data for {READ_TIMEOUT_SECONDS} seconds") from None
        finally:
            self._in_flight_bytes -= size

    def _check_body_size(self, size: int) -> None:
        if size > self._max_body_bytes:
            raise TooLargeError(f"the body exceeds the limit of {self._max_body_bytes // 2**20} MiB")
