"""The enum of dtypes, as a generated protobuf module has it."""

import types

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from headrace._src.formats import messages

_enum = EnumTypeWrapper(messages.TensorProto.DESCRIPTOR.fields_by_name["dtype"].enum_type)
data_types = types.SimpleNamespace(DataType=_enum, **dict(_enum.items()))
