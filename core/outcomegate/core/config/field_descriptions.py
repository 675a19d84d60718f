"""Reads the attribute docstrings of policy fields, from which the policy reference is generated.

Pydantic's `use_attribute_docstrings` would parse the same source at import, which slows the start of each command.
"""

import ast
import inspect
from itertools import pairwise
from textwrap import dedent

from outcomegate.core.config.section import Section


def read_field_descriptions(section_class: type[Section]) -> dict[str, str]:
    """Return the description of each documented field of `section_class`, on one line, by field name.

    A field's `description` takes precedence over its docstring, and a subclass's docstring over its base class's.
    """
    descriptions: dict[str, str] = {}
    for base_class in reversed(section_class.__mro__):
        if issubclass(base_class, Section):
            descriptions |= _read_attribute_docstrings(base_class)
    descriptions |= {name: field.description for name, field in section_class.model_fields.items() if field.description}
    return {name: descriptions[name] for name in section_class.model_fields if name in descriptions}


def _read_attribute_docstrings(section_class: type[Section]) -> dict[str, str]:
    (definition,) = ast.parse(dedent(inspect.getsource(section_class))).body
    docstrings = {}
    for statements in pairwise(ast.iter_child_nodes(definition)):
        match statements:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(docstring))):
                docstrings[name] = " ".join(docstring.split())
    return docstrings
