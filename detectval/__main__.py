"""The start of a process that runs one command and ends."""

import atexit
import gc
import sys


def run() -> None:
    """Run the command line, without the garbage collections that would free next to nothing."""
    atexit.register(gc.freeze)  # else Python searches every module's objects for garbage as it exits
    if sys.argv[1:2] == ["eval"]:  # it is brief, and nearly all of its objects are those of its imports
        gc.disable()
    from detectval.cli import main

    main()


if __name__ == "__main__":
    run()
