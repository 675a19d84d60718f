"""Decompresses request bodies and files."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from typing import IO, cast

from outcomegate.collector.otlp.signals import MAX_REQUEST_BYTES
from outcomegate.core.errors import TooLargeError, UnsupportedError, UserError

_ENCODING_BY_MAGIC_BYTES = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


def decompress(body: bytes, encoding: str, max_bytes: int = MAX_REQUEST_BYTES) -> bytes:
    """Return `body` decoded from the content `encoding`, decompressing at most `max_bytes + 1` bytes."""
    if encoding not in _DECOMPRESSORS:
        raise UnsupportedError(f"unsupported content encoding {encoding!r}: use gzip, deflate, zstd or none")
    with translate_decompression_errors(encoding):
        decompressed = _DECOMPRESSORS[encoding](body, max_bytes + 1)
    if len(decompressed) > max_bytes:
        raise TooLargeError(f"the decompressed body exceeds the limit of {max_bytes // 2**20} MiB")
    return decompressed


def detect_compression(head: bytes) -> str:
    """Return the content encoding that the magic bytes in `head` indicate, or "identity"."""
    return next(
        (encoding for magic, encoding in _ENCODING_BY_MAGIC_BYTES.items() if head.startswith(magic)), "identity"
    )


def open_decompressed(stream: IO[bytes], encoding: str) -> IO[bytes]:
    """Return a stream of the decompressed content of `stream`."""
    if encoding == "gzip":
        return cast(IO[bytes], gzip.GzipFile(fileobj=stream))
    if encoding == "zstd":
        return cast(IO[bytes], zstd.ZstdFile(stream))
    return stream


@contextmanager
def translate_decompression_errors(encoding: str) -> Iterator[None]:
    """Raise `UserError` instead of a decompression library's exception."""
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error, zstd.ZstdError) as error:
        raise UserError(f"not valid {encoding} data: {error}") from None


def _decompress_deflate(body: bytes, max_bytes: int) -> bytes:
    decompressor = zlib.decompressobj()
    decompressed = decompressor.decompress(body, max_bytes)
    if len(decompressed) < max_bytes and not decompressor.eof:
        raise EOFError("the stream is truncated")
    return decompressed


_DECOMPRESSORS: dict[str, Callable[[bytes, int], bytes]] = {
    "identity": lambda body, _: body,
    "gzip": lambda body, max_bytes: open_decompressed(io.BytesIO(body), "gzip").read(max_bytes),
    "deflate": _decompress_deflate,
    "zstd": lambda body, max_bytes: open_decompressed(io.BytesIO(body), "zstd").read(max_bytes),
}
