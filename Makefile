# Everything builds in the release profile, so that one build serves tests, guest and benchmarks.
export PATH := $(PATH):$(or $(CARGO_HOME),$(HOME)/.cargo)/bin

scripts = $(shell git grep -lIE "^(\#!.*sh$$|\# shellcheck shell=)" -- ":!*.rs" ":!*.md")

.PHONY: all demo module install uninstall deb dist test lint test-host test-guest test-slow test-avx512 test-clients test-kernels test-distro test-crates test-timing soak bench setup setup-tests
.NOTPARALLEL:

all:
	cargo build --release

demo:
	@scripts/demo

KDIR ?= /lib/modules/$(shell uname -r)/build

module:
	@scripts/kbuild "$(KDIR)"
	@scripts/setup --rust
	scripts/module "$(KDIR)"

# These two take PREFIX and DESTDIR.
install: dist
	packaging/install

uninstall:
	packaging/uninstall

deb: dist
	@packaging/deb

dist:
	@packaging/build

test: lint test-host test-guest

lint: setup
	cargo fmt --all --check
	shellcheck -x $(scripts)
	cargo clippy --release --locked --workspace --all-targets -- -D warnings
	cargo clippy --release --locked --workspace --test avx512 --test clients --test distro -- -D warnings
	scripts/module --lint

# The leak checker compares the module's code with what it traces.
test-host: setup-tests
	scripts/module
	cargo test --release --locked --workspace --exclude tinkey-vm

test-guest: setup-tests
	cargo test --release --locked -p tinkey-vm

# Too slow for `make test`: the longer tests in the guest, the module on AVX-512 and on other kernels,
# real clients, the package on Debian 13, and the crates.
test-slow: setup-tests
	cargo test --release --locked -p tinkey-vm --test custody --test guest -- --ignored

test-avx512:
	@scripts/setup --bochs
	tests/vm/build
	scripts/module --hazards
	cargo test --release --locked -p tinkey-vm --test avx512 -- --nocapture

test-clients: setup-tests
	cargo test --release --locked -p tinkey-vm --test clients
	tests/python-pkcs11

test-kernels:
	@scripts/setup --kernels
	tests/kernels/run

test-distro: deb
	tests/distro/image
	cargo test --release --locked -p tinkey-vm --test distro -- --nocapture

test-crates:
	tests/crates

# Not in `make test` either: it takes minutes, and a very busy machine leaves it inconclusive.
test-timing: setup
	cargo run --release --locked -p tinkey-timing -- $(ROWS)

soak:
	TINKEY_SOAK=1 $(MAKE) test-host test-guest test-slow

bench: setup-tests
	TINKEY_CHART=$(CURDIR)/docs/speed.svg benches/run sign
	benches/run pkcs11
	benches/run slices
	benches/kernel-path

setup:
	@scripts/setup

setup-tests:
	@scripts/setup --tests
