"""Write the table of Unicode scripts, as ICU numbers them, for the UnicodeScript op.

The table is read off TensorFlow, because Python has no such property and RE2's copy is of another
version of Unicode. Each entry is the first code point of a run, and the script of that run.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from generated import write_or_check

TARGET = Path(__file__).parent.parent / "src/headrace/_src/ops/unicode_scripts.json"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only check that it is fresh")
    options = parser.parse_args()
    scripts = tf.strings.unicode_script(np.arange(0x110001, dtype=np.int32)).numpy()
    starts = np.flatnonzero(np.diff(scripts, prepend=-1))
    runs = np.stack([starts, scripts[starts]], axis=1).tolist()
    write_or_check(TARGET, json.dumps(runs, separators=(",", ":")) + "\n", options.check)


if __name__ == "__main__":
    main()
