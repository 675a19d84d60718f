"""Validates and normalizes an export location: a directory or an `s3://` URL."""

from pathlib import Path
from urllib.parse import urlsplit

S3_PREFIX = "s3://"


def validate_location(text: str) -> str:
    """Return `text` if it is a directory path or an S3 URL without credentials. Raise ValueError otherwise."""
    if not text.strip():
        raise ValueError("the export location cannot be empty: specify a directory or s3://BUCKET/PREFIX")
    if "://" in text:
        url = urlsplit(text)
        if "@" in text:
            raise ValueError(
                "the export location must not contain credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        if not text.startswith(S3_PREFIX) or not url.netloc:
            raise ValueError(f"{text!r} is neither a directory nor s3://BUCKET/PREFIX")
    return text


def resolve_location(text: str, base_directory: Path) -> str:
    """Return the canonical form of the location `text`. A relative path is resolved against `base_directory`."""
    if validate_location(text).startswith(S3_PREFIX):
        path, separator, options = text.partition("?")
        return path.rstrip("/") + separator + options
    return str((base_directory / Path(text).expanduser()).resolve())
