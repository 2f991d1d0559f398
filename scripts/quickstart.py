"""Install detectval into .venv, and score the sample in assets/."""

import sys

from local_environment import install, python

if __name__ == "__main__":
    install("cpu")
    sys.exit(python("-m", "detectval", "eval", "assets/sample/instances.json", "assets/sample/results.json"))
