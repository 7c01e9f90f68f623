import numpy as np

from tests.ops.table import Case, Rejects, rand

_random = np.random.default_rng(0)
# Every length of tail, in groups both large and small.
TEXTS = [_random.bytes(length) for length in (*range(24), *range(24), 31, 32, 64, 65, 300)]
INPUTS = (TEXTS, "a", [["a\0"], [""]], np.empty((0, 2), object))

CASES = [
    *(
        Case(name, texts, num_buckets=buckets, **more)
        for name, more in (
            ("StringToHashBucket", {}),
            ("StringToHashBucketFast", {}),
            ("StringToHashBucketStrong", {"key": [-3, 2**62 + 5]}),
        )
        for texts, buckets in zip(INPUTS, (2**63 - 1, 10, 1000, 1), strict=True)
    ),
    Rejects("StringToHashBucketFast", "a", num_buckets=0, match="positive"),
    Rejects("StringToHashBucketStrong", "a", num_buckets=2, key=[1], match="key"),
    Case("Fingerprint", rand(3), "farmhash64"),
    Case("Fingerprint", rand(2, 3, 2), "farmhash64"),
    Case("Fingerprint", rand(2, 1), "farmhash64"),
    Case("Fingerprint", rand(0, 2), "farmhash64"),
    Rejects("Fingerprint", rand(2), "md5", match="method"),
    Rejects("Fingerprint", rand(), "farmhash64", match="rank 1"),
]
