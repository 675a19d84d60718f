"""Repairs invalid UTF-8 in protobuf strings, for which the official classes reject the whole message."""

from functools import cache
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from outcomegate.collector.otlp.descriptors import copy_descriptor


@cache
def build_lenient_class(official: Any) -> type[Message]:
    """Return a wire-compatible class for the descriptor `official`, whose string fields are bytes."""
    return GetMessageClass(copy_descriptor(official, lambda field: field.type == field.TYPE_STRING))


def replace_invalid_utf8(official: Any, payload: bytes) -> bytes:
    """Return `payload`, a message of the descriptor `official`, with U+FFFD for each invalid sequence in a string."""
    message = build_lenient_class(official).FromString(payload)
    _repair_strings(official, message)
    return message.SerializeToString()


def _repair_strings(official: Descriptor, message: Message) -> None:
    for copied_field, value in message.ListFields():
        field = official.fields_by_number[copied_field.number]
        if field.message_type:
            for child in value if field.is_repeated else [value]:
                _repair_strings(field.message_type, child)
        elif field.type == field.TYPE_STRING and field.is_repeated:
            value[:] = [_repair_text(item) for item in value]
        elif field.type == field.TYPE_STRING and not value.isascii():
            setattr(message, field.name, _repair_text(value))


def _repair_text(text: bytes) -> bytes:
    return text.decode(errors="replace").encode()
