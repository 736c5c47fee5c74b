# Everything builds in the release profile, so that one build serves tests, guest and benchmarks.
export PATH := $(PATH):$(or $(CARGO_HOME),$(HOME)/.cargo)/bin

scripts := $(shell git grep -lIE "^(\#!.*sh$$|\# shellcheck shell=)" -- ":!*.rs" ":!*.md")

.PHONY: all demo module test lint test-host test-guest soak bench setup setup-tests
.NOTPARALLEL:

all:
	cargo build --release

demo:
	@scripts/demo

# For the guest's kernel, or the one built in KDIR.
module: setup
	scripts/module $(KDIR)

test: lint test-host test-guest

lint: setup
	cargo fmt --all --check
	shellcheck -x $(scripts)
	cargo clippy --release --locked --workspace --all-targets -- -D warnings
	scripts/module --lint

# The leak checker compares the module's code with what it traces.
test-host: setup
	scripts/module
	cargo test --release --locked --workspace --exclude tinkey-vm

test-guest: setup-tests
	cargo test --release --locked -p tinkey-vm

soak:
	TINKEY_SOAK=1 $(MAKE) test-host test-guest

bench: setup-tests
	TINKEY_CHART=$(CURDIR)/docs/speed.svg cargo bench --locked -p tinkey-benches --features aws-lc
	benches/kernel-path

setup:
	@scripts/setup

setup-tests:
	@scripts/setup --tests
