#!/usr/bin/env bash
# Builds the sdist, a wheel from it, and a repaired wheel, in a new FOLDER outside the checkout.
# Then installs that wheel in a clean environment, tries it, and runs the sdist's TESTS on it:
#   tools/check_wheel.sh [--oldest] FOLDER [TESTS...]
# --oldest takes every dependency and build tool at its declared floor, and not at its newest.
# PYTHON chooses the interpreter; CC and the switches in docs/building.md apply.
set -euo pipefail
resolution=highest
if [ "${1:-}" = --oldest ]; then resolution=lowest-direct && shift; fi
[ $# -gt 0 ] || { sed -n '2,6s/^# //p' "$0" >&2; exit 2; }
root=$(realpath "$(dirname "$0")/..")
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
mkdir "$1"
cd "$1"
shift
work=$PWD

"$python" -m venv tools
tools/bin/pip install --quiet --disable-pip-version-check auditwheel patchelf uv
export PATH="$PATH:$work/tools/bin"

# Prints one list of requirements from pyproject.toml.
listed() {
    "$python" -c "import tomllib; print(*tomllib.load(open('$root/pyproject.toml', 'rb'))$1, sep='\n')"
}

build() {
    uv venv --quiet --python "$python" builder
    listed "['build-system']['requires']" |
        uv pip install --python builder --resolution $resolution --requirements -
    uv build --python builder --no-build-isolation --out-dir dist "$root" >build.log 2>&1 ||
        { grep -i -w error build.log || true; echo "see $work/build.log"; exit 1; } >&2
    auditwheel repair --wheel-dir wheelhouse dist/*.whl
    wheel=$(echo wheelhouse/*manylinux*.whl)
    wc -c dist/*.tar.gz "$wheel"
    [ "$(wc -c <"$wheel")" -lt 10000000 ] || { echo "the wheel is over 10 MB" >&2; exit 1; }
}

try_wheel() {
    uv venv --quiet --python "$python" user
    uv pip compile --quiet --python user --resolution $resolution --no-deps \
        --extra distributed --extra s3 --extra special "$root/pyproject.toml" >versions.txt
    uv pip install --python user --constraints versions.txt "$wheel"
    mkdir sdist
    tar -x -f dist/*.tar.gz -C sdist --strip-components 1
    local options=()
    [ "${GRAPHRT_BUILD_OPENMP:-}" != 0 ] || options=(--without-openmp)
    user/bin/python sdist/tools/check_installed.py "${options[@]}"
}

run_tests() {
    sed -i '/^fsspec/d' versions.txt  # each s3fs needs the fsspec of its own date
    # The exact pins only spare pip a long search, and do not suit an old s3fs.
    listed "['project']['optional-dependencies']['test']" | grep -v -e ^graphrt -e == |
        uv pip install --quiet --python user --constraints versions.txt --requirements - \
            "${wheel}[distributed,s3,special]"
    find sdist/graphrt -name '*.py' -delete  # so that only the installed package can be imported
    cd sdist
    "$work/user/bin/python" -m pytest "$@"
}

build
try_wheel
[ $# -eq 0 ] || run_tests "$@"
