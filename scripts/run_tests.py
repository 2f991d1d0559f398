"""Install detectval and its test tools into .venv, and run the tests. Arguments go to pytest."""

import sys

from local_environment import install, python

if __name__ == "__main__":
    install("test")
    sys.exit(python("-m", "pytest", *sys.argv[1:]))
