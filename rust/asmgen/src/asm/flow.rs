//! Loops and branches. They may depend only on public values.

use super::operand::{Place, Source};
use super::register::Gpr;
use super::source::Asm;
use std::fmt::Display;

impl Asm {
    /// Runs `body` as many times as `counter` says, which must be at least once.
    pub(crate) fn repeat<T>(&self, counter: impl Into<Place>, body: impl FnOnce() -> T) -> T {
        let again = &self.label("again");
        self.place(again);
        let result = body();
        self.sub(counter, 1).jnz(again);
        result
    }

    /// As [`Asm::repeat`], for a count that may be zero.
    pub(crate) fn repeat_if_any(&self, counter: Place, body: impl FnOnce()) {
        self.unless(counter, 0, || self.repeat(counter, body));
    }

    /// Runs `body` and takes `step` off `counter`, for as long as that is at least `step`.
    pub(crate) fn while_at_least(&self, counter: Gpr, step: usize, body: impl FnOnce()) {
        let [again, done] = &["again", "done"].map(|name| self.label(name));
        self.place(again);
        self.cmp(counter, step).jb(done);
        body();
        self.sub(counter, step).jmp(again).place(done);
    }

    /// Runs `body` unless `value` is `exception`.
    pub(crate) fn unless(&self, value: impl Into<Place>, exception: usize, body: impl FnOnce()) {
        let skip = &self.label("skip");
        self.cmp(value, exception).je(skip);
        body();
        self.place(skip);
    }

    /// Runs `equal` if `a` is `b`, and `different` if it is not.
    pub(crate) fn compare(
        &self,
        (a, b): (impl Into<Place>, impl Into<Source>),
        equal: impl FnOnce(),
        different: impl FnOnce(),
    ) {
        let [other, done] = &["different", "done"].map(|name| self.label(name));
        self.cmp(a, b).jne(other);
        equal();
        self.jmp(done).place(other);
        different();
        self.place(done);
    }

    /// Runs `body` for the one of `cases` whose number is `value`. Any other value ends the slice
    /// with an error. `identify` gives a case's number, and the name of its label.
    ///
    /// It compares and branches, because an indirect jump would need a retpoline, which makes calls.
    /// All comparisons come together, so that they share the cache lines.
    pub(crate) fn switch<T: Copy, N: Display>(
        &self,
        value: impl Into<Place>,
        cases: impl IntoIterator<Item = T>,
        identify: impl Fn(T) -> (usize, N),
        body: impl Fn(T),
    ) {
        let (value, done) = (value.into(), &self.label("done"));
        let labelled = |case| {
            let (number, name) = identify(case);
            (case, number, self.label(name))
        };
        let cases: Vec<_> = cases.into_iter().map(labelled).collect();
        let ((last, number, entry), others) = cases.split_last().expect("a switch has a case");
        others.iter().for_each(|(_, number, entry)| _ = self.cmp(value, *number).je(entry));
        self.cmp(value, *number).jne(&self.refusal).jmp(entry);
        for (case, _, entry) in others {
            self.place(entry);
            body(*case);
            self.jmp(done);
        }
        self.place(entry);
        body(*last);
        self.place(done);
    }
}
