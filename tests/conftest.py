import os
import tempfile

# With oneDNN, the oracle aborts on some empty tensors.
os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3")
_cache = tempfile.TemporaryDirectory(prefix="headrace-cache-")
os.environ.setdefault("HEADRACE_CACHE", _cache.name)
