#!/bin/sh
# What both images do: install.sh SOURCE EXTRAS [ROOT]
set -eu
root=${3:-}

python3 -m venv "$root/opt/gknn"
"$root/opt/gknn/bin/pip" install --no-cache-dir "${1}[${2}]"

# CuPy caches its kernels in the home folder. Anyone may write there, so that --user works.
install -d -m 1777 "$root/home/gknn" "$root/data"
useradd ${root:+--prefix "$root"} --uid 10001 --home-dir /home/gknn --no-create-home gknn
