"""Every Python process that a test starts runs this first: tests/speed.py puts this folder on PYTHONPATH.

The garbage collector would walk through all of torch and transformers many times while they load, and again at exit.
"""

import atexit
import gc
import os

gc.set_threshold(50_000)
if "RANK" not in os.environ:  # a process group must show that it ends cleanly
    atexit.register(gc.freeze)
