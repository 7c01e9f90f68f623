import gc
import os
import tempfile

# With oneDNN, the oracle aborts on some empty tensors.
os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3")
_cache = tempfile.TemporaryDirectory(prefix="headrace-cache-")
os.environ.setdefault("HEADRACE_CACHE", _cache.name)
# TensorFlow and the tables of cases are millions of objects, for each collection to visit.
gc.set_threshold(20_000, 20, 20)


def pytest_collection_finish():
    gc.freeze()
