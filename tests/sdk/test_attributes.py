"""The SDK's copy of the attribute names."""

from outcomegate.sdk import attributes as sdk_attributes
from outcomegate.semconv import attributes


def test_sdk_attribute_names_equal_those_of_semconv():
    names = {name: value for name, value in vars(attributes).items() if name.isupper() and name != "PREFIX"}
    assert {name: value for name, value in vars(sdk_attributes).items() if name.isupper()} == names
