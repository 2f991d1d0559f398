#!/usr/bin/env bash
# A plain install of the last commit must work away from the checkout, with no writable cache.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT

"${PYTHON:-python3}" -m venv "$scratch/env"
"$scratch/env/bin/pip" install --quiet --disable-pip-version-check "git+file://$checkout"
"$scratch/env/bin/python" -c "import cv2" 2>/dev/null ||
    "$scratch/env/bin/pip" install --quiet --force-reinstall --no-deps opencv-python-headless
cp -r "$checkout/assets/sample" "$scratch/sample"
chmod -R a-w "$scratch/env" "$scratch/sample"
cd "$scratch/sample"

# No folder can be made under a file, even by root.
DETECTVAL_CACHE_DIR=$PWD/results.json/cache ../env/bin/detectval eval instances.json results.json --require "AP>=0.5"
../env/bin/detectval demo --folder "$scratch/demo" --require "AP>=0.5"
test -s "$scratch/demo/report.html"
