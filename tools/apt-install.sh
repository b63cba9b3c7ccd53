#!/bin/sh
# Usage: apt-install.sh PACKAGES CHECK...
# Installs the Debian or Ubuntu packages, unless the command CHECK succeeds without them.
set -eu
packages=$1
shift
"$@" >/dev/null 2>&1 && exit
if ! command -v apt-get >/dev/null; then
    echo "Install your system's equivalent of: $packages" >&2
    exit 1
fi
[ "$(id -u)" = 0 ] && sudo= || sudo=sudo
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
"$@"
