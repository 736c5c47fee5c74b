# SPDX-License-Identifier: MIT OR GPL-2.0
# scripts/kbuild runs this, once slice.S and arena.object from scripts/generate are in the output directory.

abi := ffi/abi/src/lib.o
core := rust/core/src/lib.o
registers := rust/registers/src/lib.o
arena := rust/arena/src/lib.o
main := rust/module/lib.o

obj-m := tinkey.o
tinkey-y := $(abi) $(core) $(registers) $(main) slice.o rust/module/debugreg.o rust/module/vectors.o
tinkey-y += $(addprefix ffi/shims/,breakpoint.o cpu.o hotplug.o idle.o kprobe.o memory.o msr.o nmi.o power.o task.o)
tinkey-y += ffi/shims/audit.o ffi/shims/hash.o ffi/shims/timer.o
tinkey-y += $(arena) arena.o ffi/shims/cache.o
tinkey-$(CONFIG_CFI) += ffi/shims/cfi.o

# The kernel's tracing headers include ffi/shims/trace.h by name.
CFLAGS_ffi/shims/audit.o := -I$(src)/ffi/shims

# The assembly and the arena's code keep no frame pointer, so objtool must not look for one. It
# cannot be told that for some objects only, because with IBT it sees just the linked module.
CONFIG_STACK_VALIDATION :=

# Both flags are for objtool. The kernel's mangling spells out generic arguments, which makes names
# that are too long for it. Optimising for size leaves functions that end in a panic, and objtool
# does not know that those never return.
rustflags-y := -Csymbol-mangling-version=legacy -Copt-level=2

# Cargo builds these crates too, and lints them by the workspace's rules, so they are not linted here.
shared = --crate-name $(1) --emit=metadata=$(obj)/lib$(1).rmeta --cap-lints=allow
uses = -L $(obj) $(addprefix --extern ,$(1))

RUSTFLAGS_$(abi) := $(call shared,tinkey_abi)
RUSTFLAGS_$(core) := $(call shared,tinkey_core) $(call uses,tinkey_abi)
RUSTFLAGS_$(registers) := $(call shared,tinkey_registers) $(call uses,tinkey_abi tinkey_core)
RUSTFLAGS_$(arena) := $(call shared,tinkey_arena) $(call uses,tinkey_abi tinkey_core)
RUSTFLAGS_$(main) := --crate-name tinkey $(call uses,tinkey_abi tinkey_core tinkey_registers tinkey_arena)
RUSTFLAGS_$(main) += $(if $(TINKEY_CANARY),--cfg tinkey_canary)
# Distributions build their kernels with the oldest compiler that the kernel allows.
RUSTFLAGS_$(main) += -Wclippy::incompatible_msrv

ifeq ($(VERSION).$(PATCHLEVEL),7.2)
tinkey-y += ffi/shims/compat.o
RUSTFLAGS_$(main) += --cfg tinkey_linux_7_2
endif

$(obj)/$(core): $(obj)/$(abi)
$(obj)/$(registers) $(obj)/$(arena): $(obj)/$(core)
$(obj)/$(main): $(obj)/$(registers) $(obj)/$(arena)

# Cargo has compiled the arena's code, but objtool must still see it.
quiet_cmd_arena = COPY    $@
      cmd_arena = cp $< $@ $(cmd_objtool)
$(obj)/arena.o: $(obj)/arena.object FORCE
	$(call if_changed,arena)
