"""Turns functions with known shapes into tables of native steps."""

import time

IMPORTED_AT = time.time()
