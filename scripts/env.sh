# shellcheck shell=bash
# Sourced by the other scripts: where things live, and how the kernel build finds its tools.

# shellcheck source=scripts/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"
bindgen_version=0.72.1
rust_version=$(sed -n 's/^channel = "\(.*\)"/\1/p' "$top/rust-toolchain.toml")

# One build of the guest kernel for each series, compiler, source tree and configuration.
guest_key=$({ echo "$rust_version ${TINKEY_KERNEL_SOURCE:-}"; cat "$top/tests/vm/guest.config"; } | sha256sum | cut -c1-12)
# shellcheck disable=SC2034
guest_kernel=$cache/guest-$kernel_series-$guest_key

# The OpenSSL that the benchmarks compare with.
# shellcheck disable=SC2034
peer_openssl=$cache/openssl-4

# Kbuild runs rustc outside this tree, where rust-toolchain.toml does not reach.
export RUSTUP_TOOLCHAIN=$rust_version
export PATH=$cache/bindgen-$bindgen_version/bin:$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
export LIBCLANG_PATH=${LIBCLANG_PATH:-/usr/lib/llvm-19/lib}
export RUST_LIB_SRC=${RUST_LIB_SRC:-$cache/rust-src-$rust_version/lib/rustlib/src/rust/library}

debian_mirror() {
	# shellcheck disable=SC2016
	apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
		awk '$2 ~ /^(bookworm|trixie|forky|sid|stable|testing)$/ && !seen++ { print $1 }' | grep . ||
		{ echo "apt knows no Debian mirror" >&2; return 1; }
}

# download_debs DIR SUITE PACKAGE...: through a private source list, so that apt checks the
# signatures and the machine's own sources stay as they are.
download_debs() {
	local work=$1 suite=$2 mirror
	shift 2
	mkdir -p "$work/lists/partial" "$work/cache"
	mirror=$(debian_mirror) || return
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$work/list"
	local apt=(apt-get -qq "-oDir::Etc::SourceList=$work/list" -oDir::Etc::SourceParts=-
		"-oDir::State::Lists=$work/lists" "-oDir::Cache=$work/cache" "-oAPT::Sandbox::User=$(id -un)")
	(cd "$work" && "${apt[@]}" update && "${apt[@]}" download "$@")
}
