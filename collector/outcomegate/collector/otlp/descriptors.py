"""Wire-compatible copies of the official protobuf descriptors, in which selected fields have the type `bytes`."""

from collections.abc import Callable

from google.protobuf.descriptor import Descriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool

FieldPredicate = Callable[[FieldDescriptorProto], bool]


def copy_descriptor(official: Descriptor, is_read_as_bytes: FieldPredicate) -> Descriptor:
    """Return a copy of `official` in a new pool, with the type `bytes` for each field that the predicate selects."""
    pool = DescriptorPool()
    _add_file(pool, official.file, is_read_as_bytes)
    descriptor: Descriptor = pool.FindMessageTypeByName(official.full_name)
    return descriptor


def _add_file(pool: DescriptorPool, official: FileDescriptor, is_read_as_bytes: FieldPredicate) -> None:
    for dependency in official.dependencies:
        _add_file(pool, dependency, is_read_as_bytes)
    file = FileDescriptorProto.FromString(official.serialized_pb)
    for message in file.message_type:
        _retype_fields_as_bytes(message, is_read_as_bytes)
    pool.Add(file)


def _retype_fields_as_bytes(message: DescriptorProto, is_read_as_bytes: FieldPredicate) -> None:
    for field in filter(is_read_as_bytes, message.field):
        field.type = FieldDescriptorProto.TYPE_BYTES
        field.ClearField("type_name")
    for nested in message.nested_type:
        _retype_fields_as_bytes(nested, is_read_as_bytes)
