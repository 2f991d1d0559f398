"""Install detectval and its test tools into .venv, and run the tests. Arguments go to pytest."""

import os
import sys

from local_environment import install, python

ON_ALL_CORES = ("--numprocesses=auto", "--maxprocesses=8", "--dist=loadfile")

if __name__ == "__main__":
    install("test")
    # Many tests start Python anew, and each core has a worker already.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.exit(python("-m", "pytest", *ON_ALL_CORES, *sys.argv[1:]))
