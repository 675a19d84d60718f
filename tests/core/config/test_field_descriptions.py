"""The descriptions of policy fields."""

from typing import get_args

from pydantic import Field

from outcomegate.core.config.field_descriptions import read_field_descriptions
from outcomegate.core.config.gate import Gate
from outcomegate.core.config.loading import Policy
from outcomegate.core.config.section import Section
from outcomegate.core.config.verifiers import VERIFIER_TYPES


class Parent(Section):
    """The class docstring."""

    inherited: int = 0
    """Line one,
    line two."""
    overridden: int = 0
    """From the parent."""


class Child(Parent):
    undocumented: int = 0
    overridden: int = 1
    """From the child."""
    explicit: int = Field(0, description="From the field.")


def find_section_classes(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
        nested_annotations = [field.annotation for field in annotation.model_fields.values()]
    else:
        nested_annotations = get_args(annotation)
    for nested_annotation in nested_annotations:
        yield from find_section_classes(nested_annotation)


def test_read_field_descriptions_merges_inherited_and_explicit_descriptions():
    assert read_field_descriptions(Child) == {
        "inherited": "Line one, line two.",
        "overridden": "From the child.",
        "explicit": "From the field.",
    }


def test_every_policy_field_has_description():
    section_classes = {*find_section_classes(Policy), *(entry.settings_class for entry in VERIFIER_TYPES.values())}
    assert len(section_classes) >= 19
    for section_class in section_classes - {Gate}:
        assert read_field_descriptions(section_class).keys() == section_class.model_fields.keys(), section_class
