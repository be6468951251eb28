#!/usr/bin/env bash
# Gradescope runs this once, as root, to build the autograder's image.
set -euo pipefail
umask 022  # without Landlock, submissions run as other users, who must read the packages

root=${AUTOGRADER_ROOT:-/autograder}
files=$root/source
home=$root/warpgrade
python=$home/venv/bin/python

apt_install() {
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

# Ubuntu 22.04 has Python 3.10, and its python3.11 package is a release candidate.
is_fit() {
    "$1" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11, 0, "final"))' 2>/dev/null
}

# uv knows where to get a Python, and torch's CPU build.
run_uv() {
    if ! command -v uv >/dev/null; then
        python3 -m pip --version >/dev/null 2>&1 || apt_install python3-pip >&2
        python3 -m pip install --quiet --target "$home/uv" uv >&2
        PATH=$home/uv/bin:$PATH
    fi
    UV_NO_CACHE=1 UV_PYTHON_INSTALL_DIR=$home/python uv "$@"
}

pip_install() {
    "$python" -m pip install --quiet --no-cache-dir --constraint "$files/constraints.txt" "$@"
}

base=
for candidate in python3 python3.12 python3.11 python3.13; do
    if is_fit "$candidate"; then
        base=$candidate
        break
    fi
done
if [ -n "$base" ]; then
    "$base" -m venv "$home/venv"
else
    run_uv venv --seed --managed-python --python 3.12 "$home/venv"
fi

"$python" -c 'import ctypes; ctypes.CDLL("libseccomp.so.2")' 2>/dev/null || apt_install libseccomp2

# The default build of torch brings gigabytes of CUDA libraries, which the simulator never loads.
pip_install --no-index --no-deps torch 2>/dev/null ||
    run_uv pip install --python "$python" --torch-backend cpu --compile-bytecode \
        --constraint "$files/constraints.txt" torch ||
    echo "The CPU build of torch is out of reach, so the default one is installed. It takes more memory."
pip_install --requirement "$files/requirements.txt"

packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
cp -R "$files/packages/." "$packages"
chmod -R a+rX,go-w "$packages"/warpgrade*
"$python" -m compileall -q "$packages"/warpgrade*

# A broken image should fail here, before any student meets it.
"$python" -I -X utf8 -c 'from warpgrade.cli.export import autograde; autograde()' "$root" --check
