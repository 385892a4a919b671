#!/bin/sh
# Run a command as the owner of the mounted directory, so that this user owns its output files.
set -eu

if [ "$(id -u)" = 0 ] && [ "$(stat -c %u .)" != 0 ]; then
    user=$(stat -c %u .) group=$(stat -c %g .)
    exec setpriv --reuid "$user" --regid "$group" --groups "${DEVICE_GROUP:-$group}" "$0" "$@"
fi

# The user has no entry in /etc/passwd, and cannot write compiled kernels beside their source.
HOME=$HOME/$(id -u)
export HOME USER=pursuit NUMBA_CACHE_DIR="$HOME/numba"
mkdir -p "$HOME"
exec "$@"
