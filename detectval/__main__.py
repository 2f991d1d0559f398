"""The start of a process that runs one command and ends."""

import atexit
import gc
import os
import sys


def run() -> None:
    """Run the command line, with settings for the whole process that no library may choose."""
    atexit.register(gc.freeze)  # else Python searches every module's objects for garbage as it exits
    if sys.argv[1:2] == ["eval"]:  # so brief that its start-up matters
        gc.disable()  # nearly all of its objects are those of its imports
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads would spin on our cores
    from detectval.cli import main

    main()


if __name__ == "__main__":
    run()
