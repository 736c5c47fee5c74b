//! What the checker reports.

use std::fmt;
use tinkey_registers::step::Routine;

/// A broken rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// A marked value was stored, neither sealed nor as a declared result.
    UnsealedStore,
    /// A word of keystream sealed a second value.
    KeystreamReused,
    /// A declared result was stored twice, or a verdict was neither 0 nor 1.
    ResultTooLarge,
    /// A step whose declared result the checker works out itself stored anything else there.
    NotTheAnswer,
    /// A branch depends on a marked value.
    SecretBranch,
    /// An address, or the writemask of an instruction that touches memory, is marked.
    SecretAddress,
    /// A marked value went into an instruction whose time depends on it.
    VariableTime,
    /// A register or flag is marked at the return, or anywhere else that an NMI is not scrubbed.
    SecretSurvives,
    /// The master key reached a general register, a mask register or a flag, other than as one
    /// word briefly in `rax`. Or a word of it, or of the debug registers, is a declared result.
    MasterKeyExposed,
    /// A word of the sealing key, or of one of its round keys, was moved to a general register.
    SealingKeyExposed,
    /// The stack pointer moved where an NMI may abandon the slice.
    StackMoved,
    /// The caller's registers or return address were not restored.
    BadReturn,
    /// A read outside the arguments and the constants.
    StrayRead,
    /// A write outside the workspace, or to a part of it that is not the step's to write.
    StrayWrite,
    /// A step wrote to its inputs, so it could not be run again.
    InputOverwritten,
    /// An imported key was still in the workspace when the operation ended.
    ImportNotWiped,
    /// A master key of a rewrap was still in the workspace when the operation ended.
    MasterKeyNotWiped,
    /// A debug register got a wrong value, or a function of `debugreg.S` returned a wrong answer.
    WrongResult,
    /// No call of a function of `debugreg.S` reaches this instruction.
    NotReached,
    /// An instruction that the checker does not know, or a jump to no instruction.
    UnknownInstruction,
    /// An instruction needs a CPUID feature that the running code may not use.
    BeyondFeatures,
    /// The slice did not end.
    Endless,
    /// The emulator disagrees with iced-x86 on what is read and written, or with the CPU on the result.
    Unfaithful,
}

/// The first violation of an operation, and where it happened.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The rule.
    pub violation: Violation,
    /// The routine of the running step.
    pub routine: Option<Routine>,
    /// The instruction, or what else was being checked.
    pub place: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at {}", self.violation, self.place)?;
        self.routine.map_or(Ok(()), |routine| write!(f, ", in {routine:?}"))
    }
}
