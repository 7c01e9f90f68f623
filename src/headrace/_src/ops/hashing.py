"""Hashes of strings into buckets, and fingerprints of tensors."""

import math

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, dtypes, hashes, invalid, op
from headrace._src.opkit.gradients import no_gradients
from headrace._src.opkit.shapes import same_as_first
from headrace._src.opkit.strings import elements, shown
from headrace._src.opkit.types import ANY


def _buckets(hashed: Array, count: int, shape: tuple[int, ...]) -> Array:
    return (hashed % np.uint64(count)).view(np.int64).reshape(shape)


@op("string_tensor: string -> output: int64")
def StringToHashBucket(string_tensor: Array, *, num_buckets: int) -> Array:
    """A bucket for each string, by MurmurHash."""
    return _buckets(hashes.murmur_hashes(elements(string_tensor)), num_buckets, string_tensor.shape)


@op("input: string -> output: int64")
def StringToHashBucketFast(input: Array, *, num_buckets: int) -> Array:
    """A bucket for each string, by FarmHash."""
    return _buckets(hashes.fingerprints(elements(input)), num_buckets, input.shape)


@op("input: string -> output: int64")
def StringToHashBucketStrong(input: Array, *, num_buckets: int, key: tuple[int, ...]) -> Array:
    """A bucket for each string, by SipHash."""
    return _buckets(hashes.keyed_hashes(elements(input), key), num_buckets, input.shape)


@StringToHashBucket.check
@StringToHashBucketFast.check
def _check_buckets(*, num_buckets: int) -> None:
    if num_buckets < 1:
        raise invalid(f"num_buckets must be positive, got {num_buckets}")


@StringToHashBucketStrong.check
def _check_key(*, num_buckets: int, key: tuple[int, ...]) -> None:
    _check_buckets(num_buckets=num_buckets)
    if len(key) != 2:
        raise invalid(f"the key must have 2 elements, got {len(key)}")


for _op in (StringToHashBucket, StringToHashBucketFast, StringToHashBucketStrong):
    _op.shape(same_as_first)


@op("data: T, method: string -> fingerprint: uint8", T=ANY - dtypes.resource - dtypes.variant)
def Fingerprint(data: Array, method: Array) -> Array:
    """Eight bytes for each slice along the first axis."""
    if method.item() != b"farmhash64":
        raise invalid(f"the method must be 'farmhash64', got {shown(method.item())}")
    width = math.prod(data.shape[1:])
    is_string = data.dtype == object
    hashed = hashes.fingerprints(elements(data)).astype("<u8") if is_string else data
    if not (is_string and width == 1):
        hashed = hashes.fingerprints([row.tobytes() for row in hashed.reshape(len(data), width)])
    return hashed.astype("<u8").view(np.uint8).reshape(len(data), 8)


@Fingerprint.shape
def _fingerprint_shape(data: Spec, method: Spec) -> Shape:
    method.dims(0, "the method")
    return (data.at_least(1, "data") or (None,))[0], 8


no_gradients("StringToHashBucket StringToHashBucketFast StringToHashBucketStrong")
