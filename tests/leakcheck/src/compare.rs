//! Carries the traces' verdict over to the kernel module, whose code cannot be run here.

use crate::program::RETURN_THUNK;
use crate::{Coverage, Program};
use iced_x86::{Code, Instruction, Mnemonic, OpKind, Register};

/// Assemblers swap the sources of these to shorten them. No rule of the checker can tell.
const COMMUTATIVE: [Mnemonic; 8] = {
    use Mnemonic::*;
    [Vpxor, Vpor, Vpand, Vpaddd, Vpaddq, Vpcmpeqd, Vpcmpeqq, Vpmuludq]
};

/// Checks that `module` is `traced`, but for reading and writing the debug registers where the traces
/// have memory in their place, an `endbr64` at the entry, and the kernel's forms of `ret`.
pub fn compare_with_module(
    traced: &Program,
    coverage: &Coverage,
    module: &Program,
) -> Result<(), String> {
    let entry = usize::from(module.code.first().is_some_and(|op| op.mnemonic == Mnemonic::Endbr64));

    for index in 0..traced.code.len().max(module.without_traps().len() - entry) {
        let (ours, theirs) = (placeless(traced, index, 0), placeless(module, index + entry, entry));
        let agree = ours.zip(theirs).is_some_and(|(ours, theirs)| {
            if let Some(&word) = coverage.key_reads.get(&index) {
                theirs.code() == Code::Mov_r64_dr
                    && theirs.op0_register() == Register::RAX
                    && theirs.op1_register() == Register::DR0 + word as u32
            } else if let Some(&word) = coverage.key_writes.get(&index) {
                theirs.code() == Code::Mov_dr_r64
                    && theirs.op0_register() == Register::DR0 + word as u32
                    && theirs.op1_register() == ours.op1_register()
            } else if ours.code() == Code::Retnq && theirs.is_jmp_near() {
                module.code[index + entry].iced.near_branch_target() == RETURN_THUNK
            } else {
                ours.to_string() == theirs.to_string()
            }
        });
        if !agree {
            let (ours, theirs) = (traced.describe(index), module.describe(index + entry));
            return Err(format!("the module has {theirs} for {ours}"));
        }
    }
    let offsets = |program: &Program| [program.guarded.start, program.exit, program.guarded.end];
    if offsets(traced).map(|index| index + entry) != offsets(module) {
        return Err("tinkey_slice_offsets differs".into());
    }
    let read = ..coverage.constants_read;
    if traced.constants.bytes.get(read) != module.constants.bytes.get(read) {
        return Err("the constants differ".into());
    }
    Ok(())
}

/// An instruction with its branch target as an index from `entry`, its constant as an offset, and
/// commutative sources in order.
fn placeless(program: &Program, index: usize, entry: usize) -> Option<Instruction> {
    let op = program.code.get(index)?;
    let mut iced = op.iced;
    if let Some(target) = op.target {
        iced.as_near_branch();
        iced.set_near_branch64(target.checked_sub(entry)? as u64);
    }
    if iced.is_ip_rel_memory_operand() {
        iced.set_memory_displacement64(iced.ip_rel_memory_address() - program.constants.address);
    }
    if COMMUTATIVE.contains(&iced.mnemonic()) && iced.op2_kind() == OpKind::Register {
        let (a, b) = (iced.op1_register(), iced.op2_register());
        iced.set_op1_register(a.min(b));
        iced.set_op2_register(a.max(b));
    }
    Some(iced)
}
