#!/usr/bin/env bash
# The core's tests must pass on the lowest version that pyproject.toml allows of each dependency.
#
#     [PYTHON=python3.10] scripts/check_floors.sh
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PYTHONPATH=$PWD

"${PYTHON:-python3}" -m venv "$scratch/env"
# name>=1.26 becomes name==1.26.0.*, since some releases have a fourth number.
sed -n '/^dependencies = \[/,/^\]/s/^ *"\([^">]*\)>=\([0-9.]*\)\([^"]*\)".*/\1|\2|\3/p' pyproject.toml |
    awk -F '|' '{ split($2, n, "."); printf "%s==%d.%d.%d.*%s\n", $1, n[1], n[2], n[3], $3 }' >"$scratch/floors.txt"
"$scratch/env/bin/pip" install --quiet --disable-pip-version-check --no-compile -r "$scratch/floors.txt" \
    httpx hypothesis openpyxl pandas pytest pytest-xdist scikit-learn shapely

# Old libraries call what their own, newer, dependencies have deprecated.
"$scratch/env/bin/python" -m pytest -q --numprocesses=2 --dist=loadfile -W ignore::DeprecationWarning \
    tests/cli/test_{analyze,convert,eval,tabular_commands}.py \
    tests/detection/test_{diagnosis,keypoints,masks,parity,protocols,result,streaming}.py \
    tests/io/test_{coco_files,every_format,faults,saved_outputs}.py \
    tests/_tabular tests/data tests/explorer/test_server.py tests/test_stored.py
