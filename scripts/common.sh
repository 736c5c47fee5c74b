# shellcheck shell=bash
# shellcheck disable=SC2034
# Sourced by every script, also by those that DKMS runs without a checkout.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${TINKEY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tinkey}
# The series of Linux that the module is built for, from the oldest to the newest.
supported_series=(7.2 7.3)

step() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
