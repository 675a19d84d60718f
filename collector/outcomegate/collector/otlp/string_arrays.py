"""Builds Arrow string arrays with few memory copies, since one value may be a whole conversation."""

from functools import cache

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc


@cache
def get_scalar(value: str | bytes | None) -> pa.Scalar:
    """Return `value` as a cached, typed scalar. Arrow's type inference retries optional imports on every call."""
    return pa.scalar(value, pa.binary() if isinstance(value, bytes) else pa.string())


def concatenate_strings(*operands: pa.Array | str) -> pa.Array:
    """Return the element-wise concatenation of `operands`. A `str` is repeated for every row."""
    return pc.binary_join_element_wise(
        *(get_scalar(operand) if isinstance(operand, str) else operand for operand in (*operands, ""))
    )


def quote_strings(texts: pa.Array) -> pa.Array:
    """Return each of `texts` as a JSON string."""
    quoted, needs_escaping = quote_unescaped_strings(texts)
    return (
        pc.replace_with_mask(quoted, needs_escaping, escape_strings(texts.filter(needs_escaping)))
        if needs_escaping.true_count
        else quoted
    )


def quote_unescaped_strings(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return `texts` as JSON strings, empty where a text requires escaping, and the mask of those texts."""
    needs_escaping = pc.match_substring_regex(texts.view(pa.binary()), r'[\x00-\x1f"\\]')
    needs_escaping = pc.and_kleene(needs_escaping, needs_escaping.is_valid())
    if not needs_escaping.true_count:
        return concatenate_strings('"', texts, '"'), needs_escaping
    return pc.if_else(
        needs_escaping, get_scalar(""), concatenate_strings('"', pc.if_else(needs_escaping, get_scalar(""), texts), '"')
    ), needs_escaping


def escape_strings(texts: pa.Array) -> pa.Array:
    """Return each of `texts` as a JSON string, sliced from one indented JSON array with an item per line."""
    json_array = orjson.dumps([*texts.to_numpy(zero_copy_only=False), None], option=orjson.OPT_INDENT_2)
    newline_offsets = np.flatnonzero(np.frombuffer(json_array, np.uint8) == ord("\n"))[:-1]
    offsets = np.column_stack((newline_offsets - len(","), newline_offsets + len("\n  "))).ravel()[1:].astype(np.int32)
    strings_and_separators = pa.StringArray.from_buffers(
        len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(json_array)
    )
    return strings_and_separators.take(np.arange(0, len(strings_and_separators), 2))


def get_offsets(texts: pa.Array) -> np.ndarray:
    """Return the `len(texts) + 1` byte offsets of a string or binary array, without copying."""
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)


def join_slices(fragments: pa.Array, bounds: np.ndarray, opening_bracket: str) -> pa.Array:
    """Return the concatenation of `fragments` between each pair of `bounds`, or null for an empty slice.

    The result shares and modifies the buffer of `fragments`: each slice's leading comma is overwritten with
    `opening_bracket`.
    """
    offsets, data = get_offsets(fragments)[bounds], fragments.buffers()[2]
    is_nonempty = np.diff(bounds) > 0
    np.frombuffer(data, np.uint8)[offsets[:-1][is_nonempty]] = ord(opening_bracket)
    validity = pa.py_buffer(np.packbits(is_nonempty, bitorder="little"))
    return pa.StringArray.from_buffers(len(is_nonempty), pa.py_buffer(offsets), data, validity)
