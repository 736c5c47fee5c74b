# shellcheck shell=bash
# Sourced by the other scripts: where things live, and how the kernel build finds its tools.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${TINKEY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tinkey}
kernel_series=7.3
bindgen_version=0.72.1
rust_version=$(sed -n 's/^channel = "\(.*\)"/\1/p' "$top/rust-toolchain.toml")

# One build of the guest kernel for each series, compiler, source tree and configuration.
guest_key=$({ echo "$rust_version ${TINKEY_KERNEL_SOURCE:-}"; cat "$top/tests/vm/guest.config"; } | sha256sum | cut -c1-12)
# shellcheck disable=SC2034
guest_kernel=$cache/guest-$kernel_series-$guest_key

# Kbuild runs rustc outside this tree, where rust-toolchain.toml does not reach.
export RUSTUP_TOOLCHAIN=$rust_version
export PATH=$cache/bindgen-$bindgen_version/bin:$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
export LIBCLANG_PATH=${LIBCLANG_PATH:-/usr/lib/llvm-19/lib}
export RUST_LIB_SRC=${RUST_LIB_SRC:-$cache/rust-src-$rust_version/lib/rustlib/src/rust/library}

step() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
