#!/usr/bin/env bash
# Cross-compiles graphrt for 64-bit Arm in build/arm, and runs pytest on it under QEMU:
#   ./dev run tools/check_arm.sh tests/kernels
# Needs Debian with gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user, and `python` of
# the same version as its python3.
# Tests that start threads after a fork abort QEMU 7.2 itself.
set -euo pipefail
cd "$(dirname "$0")/.."
arm=$PWD/build/arm
version=$(python -c 'import sysconfig; print(sysconfig.get_python_version())')

# Unpacks the Arm Python in a folder, so that the system's packages stay as they are.
fetch_python() {
    mkdir -p "$arm"/apt/{lists,archives}/partial
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State="$arm/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$arm/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends \
        "python$version" "libpython$version-dev" libgomp1 libstdc++6
    for package in "$arm"/apt/archives/*.deb; do dpkg -x "$package" "$arm/root"; done
}

fetch_wheels() {
    python - <<'END' >"$arm/requirements.txt"
import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")
END
    python -m pip install --quiet --target "$arm/site" --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        -r "$arm/requirements.txt" hypothesis pytest scipy
}

# Only the micro-kernels are optimized: Cython's C is portable, and slow to compile.
write_wrappers() {
    cat >"$arm/cc" <<END
#!/bin/sh
case "\$*" in *" -c build/cython/"*) set -- "\$@" -O0 ;; esac
exec aarch64-linux-gnu-gcc -I"$arm/root/usr/include/python$version" \\
    -I"$arm/site/numpy/_core/include" -idirafter "$arm/root/usr/include" "\$@"
END
    cat >"$arm/python" <<END
#!/bin/sh
export PYTHONHOME="$arm/root/usr" PYTHONPATH="$arm/tree:$arm/site"
exec qemu-aarch64 -cpu neoverse-n1 -L "$arm/root" -0 "\$0" "$arm/root/usr/bin/python$version" "\$@"
END
    chmod +x "$arm/cc" "$arm/python"
}

[ -d "$arm/root" ] || fetch_python
[ -d "$arm/site" ] || fetch_wheels
write_wrappers
mkdir -p "$arm/tree"
find "$arm/tree" -name '*.py' -delete  # some may have been renamed since
tar -c --exclude='*.so' --exclude=__pycache__ benchmarks docs examples graphrt tests tools \
    LICENSE NOTICE README.md pyproject.toml ./*.py | tar -x -C "$arm/tree"
cd "$arm/tree"
CC="$arm/cc" _PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.so \
    python setup.py --quiet build_ext --inplace >/dev/null
exec "$arm/python" -m pytest "$@"
