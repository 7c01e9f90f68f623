"""Seeded ways to spoil bytes, messages and graphs. Each takes a `random.Random` first."""

import math

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core import registry
from headrace._src.formats import tensors, wire

INTEGERS = [0, 0, 1, 1, -1, -1, 2, -2, 3, 4, 5, 7, 33, -100, 1000]
INTEGERS += [2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]
FLOATS = [0.0, 1.0, -1.0, 0.5, 1e-30, 1e30, math.inf, -math.inf, math.nan]
SIZES = [0, 1, 1, 2, 2, 3, 5]
PIECES = [b"\0", b"\xff", b"\xff" * 9 + b"\1", b"\xff\xff\xff\x7f", b"\0\0\0\0", b"\x80"]
PIECES += [each.encode() for each in ('"', ",", "\n", "{", "}", "-", ":", "\\", "9" * 20, "é")]


def spoiled_bytes(random, original, keeps_length=False):
    data = bytearray(original)
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        # Headers say the most, so they get half of the changes.
        at = random.randrange(min(len(data), random.choice([64, len(data)])) + 1)
        end, piece = at + random.choice([1, 2, 4, 16, 100]), random.choice(PIECES)
        match random.randrange(3 if keeps_length else 7):
            case 0:
                data[at : at + 1] = bytes(x ^ 1 << random.randrange(8) for x in data[at : at + 1])
            case 1:
                data[at : at + 1] = random.randbytes(1)
            case 2:
                data[at : at + len(piece)] = piece
            case 3:
                data[at:at] = piece
            case 4:
                data[at:at] = data[at:end]
            case 5:
                del data[at:end]
            case 6:
                del data[at:]
    return bytes(data[: len(original)] if keeps_length else data)


def spoiled_table(random, original):
    """With one block changed and its checksum made right, so that the change reaches the parser."""
    (_, _, *index), _ = wire.read_varints(original[-48:], 0, 4)
    (_, key_size, _), start = wire.read_varints(original, index[0], 3)
    first, _ = wire.read_varints(original, start + key_size, 2)
    offset, size = random.choice([index, first, first, first, first])
    end = offset + size + 1
    block = spoiled_bytes(random, original[offset:end], keeps_length=True)
    return (
        original[:offset] + block + wire.checksum(block).to_bytes(4, "little") + original[end + 4 :]
    )


def _is_map(field):
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def _members(field, value):
    if _is_map(field):
        return [value[key] for key in sorted(value)]
    is_single = hasattr(value, "ListFields") or isinstance(value, str | bytes | int | float)
    return [value] if is_single else list(value)


def messages_in(message):
    yield message
    for field, value in message.ListFields():
        if field.name not in ("stripped_op_list", "debug_info"):  # Large, and hardly read.
            for member in _members(field, value) if field.message_type else ():
                if hasattr(member, "ListFields"):
                    yield from messages_in(member)


def _scalar(random, field, old, peers):
    """Another value for a field. `peers` are messages of its kind, so that edges move, say."""
    if field.enum_type:
        return random.choice([*field.enum_type.values_by_number, 1, 3, 7, 9, 99])
    if isinstance(old, bool):
        return not old
    if isinstance(old, int):
        return random.choice([*INTEGERS, old + 1, old - 1])
    if isinstance(old, float):
        return random.choice(FLOATS)
    if random.random() < 0.5:
        return random.choice(
            [x for each in peers for x in _members(field, getattr(each, field.name))] or [old]
        )
    if isinstance(old, bytes):
        return spoiled_bytes(random, old, keeps_length=random.random() < 0.5)
    if field.name == "op":
        return random.choice(registry.names())
    return random.choice(["", f"^{old}", f"{old}:1", f"{old}:{'9' * 20}", old[:-1], f"{old}\0/"])


def spoil_message(random, root):
    """Change one field, anywhere inside. Rare kinds of message get as many turns as common ones."""
    kinds = {}
    for each in messages_in(root):
        kinds.setdefault(each.DESCRIPTOR.name, []).append(each)
    peers = kinds[random.choice([*kinds, *[x for x in kinds if x in ("NodeDef", "AttrValue")] * 3])]
    message = random.choice(peers)
    present = [field for field, _ in message.ListFields()]
    fields = present if present and random.random() < 0.85 else message.DESCRIPTOR.fields
    if not fields:
        return
    field = random.choice(list(fields))
    value, chance = getattr(message, field.name), random.random()
    try:
        if chance < 0.08:
            message.ClearField(field.name)
        elif chance < 0.2 and message is not root:
            other = random.choice(peers).SerializeToString()
            message.ParseFromString(other)
        elif _is_map(field):
            if keys := sorted(value):
                del value[random.choice(keys)]
        elif hasattr(value, "ListFields"):
            value.SetInParent()
        elif isinstance(value, str | bytes | int | float):
            setattr(message, field.name, _scalar(random, field, value, peers))
        elif len(value):
            at = random.randrange(len(value))
            if chance < 0.35 or (field.message_type and chance < 0.7):
                del value[at]
            elif chance < 0.45 or field.message_type:
                value.append(value[at])
            else:
                value[at] = _scalar(random, field, value[at], peers)
    except (ValueError, TypeError):  # The field cannot hold that number.
        pass


def spoiled_array(random, array):
    """One that is well formed, with another shape or an extreme value."""
    if array.size and random.random() < 0.6:
        changed = array.copy().reshape(-1)
        at = random.randrange(array.size)
        if array.dtype == object:
            changed[at] = spoiled_bytes(random, changed[at])
        else:
            number = random.choice(INTEGERS if array.dtype.kind in "iub" else FLOATS)
            with np.errstate(all="ignore"):
                changed[at] = np.array(number).astype(array.dtype)
        return changed.reshape(array.shape)
    shape = list(array.shape)
    at = random.randrange(len(shape) + 1)
    shape[at : at + random.choice([0, 1, 1])] = random.choices(SIZES, k=random.choice([0, 1, 1, 1]))
    if not array.size:
        return np.full(shape, b"" if array.dtype == object else 0, array.dtype)
    return np.resize(array, shape) if math.prod(shape) else np.empty(shape, array.dtype)


def spoil_graph(random, root):
    """Change constants or a dtype throughout, which leaves a graph that loads; or any field."""
    found = list(messages_in(root))
    constants = [each for each in found if each.DESCRIPTOR.name == "TensorProto"]
    constants = [each for each in constants if each.dtype not in (0, 20, 21)]  # No handles.
    if constants and (chance := random.random()) < 0.5:
        dtype = dtypes.from_number(random.choice(constants).dtype)
        if chance < 0.05:
            _retype(found, dtype, random.choice([dtypes.float16, dtypes.int8, dtypes.complex64]))
        for constant in random.choices(constants, k=random.choice([1, 1, 2]) * (chance >= 0.05)):
            array = spoiled_array(random, tensors.to_array(constant))
            constant.CopyFrom(tensors.from_array(array, dtypes.from_number(constant.dtype)))
    else:
        for _ in range(random.choice([1, 1, 1, 2, 3])):
            spoil_message(random, root)


def _retype(found, old, new):
    for each in found if old.is_floating or old.is_integer else ():
        kind = each.DESCRIPTOR.name
        if kind == "TensorProto" and each.dtype == old.as_datatype_enum:
            with np.errstate(all="ignore"):
                each.CopyFrom(tensors.from_array(tensors.to_array(each), new))
        elif kind in ("AttrValue", "ArgDef") and each.type == old.as_datatype_enum:
            each.type = new.as_datatype_enum
