//! Edits the generator's text and assembles it, to make programs with known bugs.

use std::collections::HashSet;
use std::process::Command;
use std::sync::LazyLock;
use tinkey_asmgen::{generate, Target};
use tinkey_leakcheck::Program;
use tinkey_registers::step::Routine;
use tinkey_registers::Features;

const CONSTANT: &str = ".Ltinkey_constant_";

#[derive(Clone)]
pub struct Source(Vec<String>);

impl Source {
    pub fn process() -> Self {
        static TEXT: LazyLock<String> = LazyLock::new(|| generate(Target::Process));
        Self::new(&format!(".intel_syntax noprefix\n{}", *TEXT))
    }

    /// The kernel's form, with its macros expanded as under IBT and return thunks.
    pub fn kernel() -> Self {
        static TEXT: LazyLock<String> = LazyLock::new(|| generate(Target::Kernel));
        Self::new(&TEXT)
            .replace("", "SYM_TYPED_FUNC_START", "tinkey_slice: endbr64")
            .replace("", "RET", "jmp __x86_return_thunk")
            .replace("", "SYM_FUNC_END", ".size tinkey_slice, . - tinkey_slice")
    }

    fn new(text: &str) -> Self {
        Self(text.lines().map(|line| line.trim().to_owned()).collect())
    }

    /// The first line that starts with `start`, from the label named `label` on, if one is named.
    fn find(&self, label: &str, start: &str) -> usize {
        let from = if label.is_empty() { 0 } else { self.find("", &format!(".Ltinkey_{label}_")) };
        let found = self.0[from..].iter().position(|line| line.starts_with(start));
        from + found.unwrap_or_else(|| panic!("no `{start}` to edit after `{label}`"))
    }

    /// Replaces the line that [`Source::find`] finds. In `text`, `&` stands for that line, and `$`
    /// for the number of the first vector register in it.
    pub fn replace(mut self, label: &str, start: &str, text: &str) -> Self {
        let index = self.find(label, start);
        let after_name = self.0[index].split_once("mm").unwrap_or_default().1;
        let number: String = after_name.chars().take_while(char::is_ascii_digit).collect();
        self.0[index] = text.replace('$', &number).replace('&', &self.0[index]);
        self
    }

    /// Gives the instruction that [`Source::find`] finds another mnemonic.
    pub fn rename(mut self, label: &str, from: &str, to: &str) -> Self {
        let index = self.find(label, from);
        self.0[index] = self.0[index].replacen(from, to, 1);
        self
    }

    /// Puts `text` right after a label.
    pub fn insert(self, label: &str, text: &str) -> Self {
        self.replace(label, "", &format!("&\n{text}"))
    }

    /// Flips a bit in each of the comb's tables, so many `percent` of the way through it. No other
    /// constant is nearly as long.
    pub fn damage_tables(mut self, percent: usize) -> Self {
        let is_word = |line: &String| line.starts_with(".quad");
        for table in self.0.split_mut(|line| !is_word(line)).filter(|words| words.len() > 4096) {
            table[table.len() * percent / 100] += " ^ 1";
        }
        self
    }

    /// Leaves out the forms of routines that are not `wanted`, and their constants, so that the rest is
    /// quicker to assemble. The last form always stays.
    pub fn keep(mut self, wanted: impl Fn(Routine, Features) -> bool) -> Self {
        let start = |(routine, form)| self.find(&format!("{routine:?}_{form:?}"), "");
        let mut forms: Vec<_> = Routine::all_forms().map(|form| (start(form), form)).collect();
        forms.sort_unstable();
        for pair in forms.windows(2).rev() {
            let [(start, (routine, form)), (end, _)] = [pair[0], pair[1]];
            if !wanted(routine, form) {
                self.0.splice(start + 1..end, ["ud2".into()]);
            }
        }
        let words = self.0.iter().flat_map(|line| line.split([' ', ']']));
        let named: HashSet<_> = words
            .filter(|word| word.starts_with(CONSTANT))
            .map(|word| format!("{word}:"))
            .collect();
        let mut is_named = true;
        self.0.retain(|line| {
            if line.starts_with(CONSTANT) {
                is_named = named.contains(line);
            }
            is_named || !line.starts_with(".quad")
        });
        self
    }

    pub fn assemble(&self) -> Program {
        let folder = tempfile::tempdir().unwrap();
        let [source, object] = ["slice.s", "slice.o"].map(|name| folder.path().join(name));
        std::fs::write(&source, self.0.join("\n") + "\n").unwrap();
        assert!(Command::new("as").arg(&source).arg("-o").arg(&object).status().unwrap().success());
        Program::from_elf(&std::fs::read(object).unwrap()).unwrap()
    }
}
