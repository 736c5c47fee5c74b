//! Turns the table in `routines.rs` into types.

/// Declares, from one list of routines:
///
/// - the enum `Routine`;
/// - in `typed`, each routine's typed step, which becomes valid only if its operands meet their rules;
/// - in `at`, where each routine's operands lie in a step.
///
/// A rule may use the operands before it, as it is looked at only once they have met theirs.
macro_rules! routines {
    ($(
        $(#[$doc:meta])*
        $name:ident for [$($features:ident),+] costs $cost:expr => {
            $($operand:ident: $kind:ty = $rule:expr,)+
        }
    )+) => {
        /// A routine of the assembly.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum Routine {
            $($(#[$doc])* $name,)+
        }

        impl Routine {
            /// Every routine. The assembly looks for a step's routine in this order, so the most
            /// frequent come first.
            pub const ALL: &'static [Self] = &[$(Self::$name,)+];

            /// The sets of CPU features that it has a form for, from the smallest.
            pub const fn forms(self) -> &'static [Features] {
                match self {
                    $(Self::$name => &[$(Features::$features),+],)+
                }
            }
        }

        /// Where each routine's operands lie in a step.
        pub mod at {
            use super::*;

            $(
                #[doc = concat!("The operands of [`Routine::", stringify!($name), "`].")]
                #[allow(missing_docs, reason = "the routine's equation explains them")]
                #[derive(Clone, Copy, Debug)]
                pub struct $name {
                    $(pub $operand: Operand,)+
                }

                impl<'a> $name {
                    /// Where they lie.
                    pub const AT: Self = {
                        let last = Operand::OPCODE;
                        $(
                            let $operand = last.then(<$kind as Kind>::BYTES);
                            let last = $operand;
                        )+
                        _ = last;
                        Self { $($operand,)+ }
                    };
                }
            )+
        }

        /// Each routine's typed step.
        pub(crate) mod typed {
            use super::*;

            $(
                pub(crate) struct $name<'a> {
                    $(pub(crate) $operand: $kind,)+
                }

                impl<'a> Typed for $name<'a> {
                    #[inline]
                    fn check(self, features: Features) -> Option<Valid> {
                        let Self { $($operand,)+ } = self;
                        if !($(Rule::admits($rule, $operand.size()))&&+) {
                            return None;
                        }
                        let opcode = Routine::$name.opcode(Routine::$name.best_form(features)?);
                        let step = Step::new(opcode)$(.with(at::$name::AT.$operand, $operand.value()))+;
                        $(
                            let step = match <$kind as Kind>::IS_SEALED_RESULT {
                                true => step.writing($operand.place(), $operand.size()),
                                false => step,
                            };
                        )+
                        Some(Valid { step, cost: $cost })
                    }
                }
            )+
        }
    };
}
pub(super) use routines;
