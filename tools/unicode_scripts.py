"""Write the table of Unicode scripts, as ICU numbers them, for the UnicodeScript op.

The table is read off TensorFlow, because Python has no such property and RE2's copy is of another
version of Unicode. Each entry is the first code point of a run, and the script of that run.
"""

import json
from pathlib import Path

import generated
import numpy as np
import tensorflow as tf

TARGET = Path(__file__).parent.parent / "src/headrace/_src/ops/unicode_scripts.json"


def text():
    scripts = tf.strings.unicode_script(np.arange(0x110001, dtype=np.int32)).numpy()
    starts = np.flatnonzero(np.diff(scripts, prepend=-1))
    runs = np.stack([starts, scripts[starts]], axis=1).tolist()
    return json.dumps(runs, separators=(",", ":")) + "\n"


if __name__ == "__main__":
    generated.main(__doc__, TARGET, text)
