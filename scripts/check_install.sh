#!/usr/bin/env bash
# A plain install of the last commit, and then the platform wheel, must work away from the checkout with no
# writable home. The wheel must need neither Numba nor llvmlite.
#
#     scripts/check_install.sh [WHEEL]      without one, it is built
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
unset PYTHONPATH DETECTVAL_CACHE_DIR XDG_CACHE_HOME

wheel=${1:-$("$python" "$checkout/scripts/build_wheel.py" --out "$scratch/dist" | tail -n 1)}
wheel=$(realpath "$wheel")
cp -r "$checkout/assets/sample" "$scratch/sample"
chmod -R a-w "$scratch/sample"
"$python" -m venv "$scratch/env"
cd "$scratch/sample"

pip() { "$scratch/env/bin/pip" --quiet --disable-pip-version-check "$@"; }
# No folder can be made under a file, even by root.
detectval() { HOME=$scratch/sample/results.json "$scratch/env/bin/detectval" "$@"; }

CC=false pip install --no-compile "git+file://$checkout"
"$scratch/env/bin/python" -c "import cv2" 2>/dev/null ||
    pip install --force-reinstall --no-deps opencv-python-headless
detectval eval instances.json results.json --require "AP>=0.5"

pip install --force-reinstall --no-deps "$wheel"
pip uninstall --yes numba llvmlite
chmod -R a-w "$scratch/env"
detectval eval instances.json results.json --analyze --require "AP>=0.5"
detectval demo --folder "$scratch/demo" --require "AP>=0.5"
test -s "$scratch/demo/report.html"
