//! Runs formulas on the cells of a wide field.
//!
//! Written out, each operation of a formula would take up to 2 KiB of code, and one step of a ladder
//! would not fit the instruction cache. `tinkey_slice` can make no calls either. So a routine has one
//! copy of each operation, and a formula becomes a *program*: a public constant that lists operations.

use super::arithmetic::Formula;
use super::cell::{self, CELL};
use super::mersenne;
use crate::asm::{at, Asm, Gpr, Label, Mmx, Place, MM, RAX, RDI, RSI};
use crate::control::local;
use std::cell::RefCell;
use std::collections::BTreeSet;
use tinkey_core::curve::Curve;
use tinkey_registers::step::Operand;

/// Points to the next word of the program.
const NEXT: Place = local::S;
/// Points to the first cell.
const CELLS: Place = local::T;
/// The mask of [`Action::LoadIf`]. A product overwrites it.
const MASK: Mmx = MM[6];

/// One of a routine's cells, by its number.
pub(crate) struct Cell(usize);

/// Where an operation's operand comes from. This is the first byte of a program's word.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Cell,
    Accumulator,
    None,
}

/// What an operation does. This is the second byte, and the offset of its cell follows. The numbers
/// after these end a program, and say where the routine goes on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    Store,
    Load,
    Multiply,
    Subtract,
    Add,
    LoadIf,
}

const FIRST_EXIT: usize = Action::LoadIf as usize + 1;

/// The field of a wide curve's coordinates. Its accumulator lasts from one program to the next, and
/// so does `mm7`. A program may change every other register but the workspace's and the round keys'.
pub(crate) struct Interpreter<'a> {
    asm: &'a Asm,
    entry: Label,
    /// The program that is being written.
    program: RefCell<Vec<u64>>,
    /// The actions that the routine's programs use.
    actions: RefCell<BTreeSet<Action>>,
    /// Where the routine goes on after each of its programs.
    exits: RefCell<Vec<Label>>,
}

impl<'a> Interpreter<'a> {
    /// Writes `body`, which has the `N` cells that fill the `tiles` of `scratch`, and the code that runs
    /// its programs.
    pub(crate) fn with<const N: usize>(
        asm: &'a Asm,
        curve: Curve,
        (scratch, tiles): (Operand, usize),
        body: impl FnOnce(&Self, &[Cell; N]),
    ) {
        let prime = mersenne::prime().to_bytes_be();
        assert!(curve.parameters().field_size == prime, "the only wide field is P-521's");
        assert_eq!(2 * N, tiles, "the cells fill the scratch");
        let (program, actions, exits) = Default::default();
        let this = Self { asm, entry: asm.label("interpret"), program, actions, exits };
        asm.point(RSI, scratch);
        asm.mov(CELLS, RSI);
        body(&this, &std::array::from_fn(Cell));

        let done = &asm.label("done");
        asm.jmp(done);
        this.interpret();
        asm.place(done);
    }

    /// Runs the operations that `formula` applies to this field. It must write no code of its own.
    pub(crate) fn run<T>(&self, formula: impl FnOnce() -> T) {
        formula();
        let (asm, exit) = (self.asm, self.asm.label("interpreted"));
        self.append(Source::None, FIRST_EXIT + self.exits.borrow().len(), &Cell(0));
        asm.lea(RAX, asm.constant(&self.program.take())).mov(NEXT, RAX).jmp(&self.entry);
        asm.place(&exit);
        self.exits.borrow_mut().push(exit);
    }

    /// Fills `cells` from the elements of `number`. None may be above the prime.
    pub(crate) fn unseal(&self, number: Operand, cells: &[&Cell]) {
        for (index, cell) in cells.iter().enumerate() {
            cell::unseal_number(self.asm, self.asm.point(RSI, number).plus(index * CELL));
            self.run(|| self.to(cell));
        }
    }

    /// Seals `cells` as the elements of `number`, each below the prime.
    pub(crate) fn seal(&self, number: Operand, cells: &[&Cell]) {
        for (index, cell) in cells.iter().enumerate() {
            self.run(|| self.take(cell));
            mersenne::make_least(self.asm);
            cell::seal_number(self.asm, self.asm.point(RSI, number).plus(index * CELL));
        }
    }

    /// Exchanges the two cells of each pair if `mask` is all ones, and not if it is zero.
    pub(crate) fn swap_if(&self, mask: Gpr, pairs: &[[&Cell; 2]], temporary: &Cell) {
        self.asm.movq_in(MASK, mask);
        self.run(|| {
            for [a, b] in pairs {
                self.take(a).to(temporary).apply(Source::Cell, Action::LoadIf, b).to(a);
                self.take(b).apply(Source::Cell, Action::LoadIf, temporary).to(b);
            }
        });
    }

    fn apply(&self, source: Source, action: Action, cell: &Cell) -> &Self {
        self.actions.borrow_mut().insert(action);
        self.append(source, action as usize, cell);
        self
    }

    fn append(&self, source: Source, action: usize, &Cell(number): &Cell) {
        let word = source as usize | action << 8 | (number * CELL) << 16;
        self.program.borrow_mut().push(word as u64);
    }

    /// The loop over the words of a program.
    fn interpret(&self) {
        let (asm, operand) = (self.asm, &self.asm.vectors());
        let (word, source, action, cell) = (at(RSI), RAX.dword(), RDI.dword(), at(RSI));
        asm.place(&self.entry);
        asm.mov(RSI, NEXT).add(NEXT, 8);
        asm.movzx(source, word.byte()).movzx(action, word.plus(1).byte());
        asm.movzx(RSI.dword(), word.plus(2).word()).add(RSI, CELLS);
        asm.unless(source, Source::None as usize, || {
            asm.compare(
                (source, Source::Cell as usize),
                || cell::read(asm, cell, operand),
                || mersenne::copy_to(operand),
            );
        });

        let actions: Vec<_> =
            self.actions.take().into_iter().map(|each| (each, asm.label("action"))).collect();
        let mut cases: Vec<_> =
            actions.iter().map(|(each, label)| (*each as usize, label.clone())).collect();
        cases.extend((FIRST_EXIT..).zip(self.exits.take()));
        let ((number, last), others) = cases.split_last().expect("a routine has a program");
        others.iter().for_each(|(number, label)| _ = asm.cmp(action, *number).je(label));
        asm.cmp(action, *number).jne(&asm.refusal).jmp(last);

        for (action, label) in &actions {
            asm.place(label);
            match action {
                Action::Store => cell::write(asm, cell, operand),
                Action::Load => mersenne::load(asm, operand),
                Action::Multiply => mersenne::multiply(asm, operand),
                Action::Subtract => mersenne::subtract(asm, operand),
                Action::Add => mersenne::add(asm, operand),
                Action::LoadIf => mersenne::load_if(asm.movq_out(RAX, MASK), RAX, operand),
            }
            asm.jmp(&self.entry);
        }
    }
}

impl Formula<Cell> for Interpreter<'_> {
    fn take(&self, cell: &Cell) -> &Self {
        self.apply(Source::Cell, Action::Load, cell)
    }

    fn plus(&self, cell: &Cell) -> &Self {
        self.apply(Source::Cell, Action::Add, cell)
    }

    fn minus(&self, cell: &Cell) -> &Self {
        self.apply(Source::Cell, Action::Subtract, cell)
    }

    fn times(&self, cell: &Cell) -> &Self {
        self.apply(Source::Cell, Action::Multiply, cell)
    }

    fn squared(&self) -> &Self {
        self.apply(Source::Accumulator, Action::Multiply, &Cell(0))
    }

    fn doubled(&self) -> &Self {
        self.apply(Source::Accumulator, Action::Add, &Cell(0))
    }

    fn to(&self, cell: &Cell) -> &Self {
        self.apply(Source::None, Action::Store, cell)
    }
}
