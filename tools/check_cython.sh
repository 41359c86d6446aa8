#!/usr/bin/env bash
# Translates every module with each given release of Cython, and has the compiler check the C:
#   ./dev run tools/check_cython.sh 3.3.0 3.3.1
set -euo pipefail
[ $# -gt 0 ] || { sed -n '2,3s/^# //p' "$0" >&2; exit 2; }
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cp -r graphrt LICENSE NOTICE README.md pyproject.toml setup.py "$work"
cd "$work"

for version in "$@"; do
    python -m pip install --quiet --disable-pip-version-check --target "$version" "cython==$version"
    # A made-up platform leaves out the AVX levels, in which Cython has no part.
    PYTHONPATH=$version GRAPHRT_BUILD_FLAGS=-fsyntax-only LDSHARED=true _PYTHON_HOST_PLATFORM=any \
        python setup.py -q build_ext --force >/dev/null
    head -n 1 build/cython/graphrt/_kernels.c | grep -F "Cython $version"
done
