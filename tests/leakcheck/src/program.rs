//! A function as an ELF file holds it. The file is an executable, an object file or the module.

use crate::instruction::Decoded;
use crate::memory::Region;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use object::{
    File, Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget,
    SectionIndex,
};
use std::error::Error;
use std::ops::Range;
use std::sync::LazyLock;

/// Where a module's calls to `__x86_return_thunk` lead. Other undefined symbols are refused.
pub(crate) const RETURN_THUNK: u64 = 0x1000;
/// The room that each section of a relocatable file is given.
const SECTION_SIZE: u64 = 1 << 22;

const SLICE: &str = "tinkey_slice";

pub(crate) type Failure = Box<dyn Error>;

/// Decoded machine code, with its constants.
pub struct Program {
    name: &'static str,
    pub(crate) code: Vec<Decoded>,
    /// From the lowest address that the code names to the end of its section.
    pub(crate) constants: Region,
    /// The instructions that an NMI handler scrubs. The symbol that lists them is the function's
    /// name followed by `_offsets`. A function without that symbol has none.
    pub(crate) guarded: Range<usize>,
    /// The instruction that it sends them to.
    pub(crate) exit: usize,
    /// Whether this is the code that runs natively in this process.
    pub(crate) is_linked: bool,
}

impl Program {
    /// The `tinkey_slice` that `tinkey-engine` linked into this process.
    pub fn linked() -> &'static Self {
        static LINKED: LazyLock<Program> = LazyLock::new(|| {
            let address = tinkey_engine::tinkey_slice as *const () as u64;
            let executable = std::env::current_exe().and_then(std::fs::read);
            Program::load(&executable.expect("this executable can be read"), SLICE, Some(address))
                .expect("this executable has its symbols")
        });
        &LINKED
    }

    /// The `tinkey_slice` in an ELF file.
    pub fn from_elf(bytes: &[u8]) -> Result<Self, Failure> {
        Self::function(bytes, SLICE)
    }

    /// The function called `name` in an ELF file.
    pub(crate) fn function(bytes: &[u8], name: &'static str) -> Result<Self, Failure> {
        Self::load(bytes, name, None)
    }

    fn load(bytes: &[u8], name: &'static str, linked_at: Option<u64>) -> Result<Self, Failure> {
        let mut image = Image { file: File::parse(bytes)?, bias: 0 };
        let (unbiased, size) = image.symbol(name)?;
        let start = linked_at.unwrap_or(unbiased);
        image.bias = start.wrapping_sub(unbiased);

        let text = image.relocated(start, size as usize)?;
        let all: Vec<Instruction> =
            Decoder::with_ip(64, &text, start, DecoderOptions::NONE).into_iter().collect();
        let index = |address: u64| all.binary_search_by_key(&address, Instruction::ip).ok();

        let offsets = match image.symbol(&format!("{name}_offsets")) {
            Ok((address, _)) => image.rest_of_section(address)?.1,
            Err(_) => &[0; 12],
        };
        let offset = |which: usize| {
            let offset = u32::from_le_bytes(*offsets.as_chunks().0.get(which)?);
            index(start + u64::from(offset))
        };
        let [Some(begin), Some(exit), Some(end)] = [0, 1, 2].map(offset) else {
            return Err(format!("{name}_offsets points at no instruction").into());
        };

        let named = all.iter().filter(|iced| iced.is_ip_rel_memory_operand());
        let constants = match named.map(Instruction::ip_rel_memory_address).min() {
            Some(address) => Region { address, bytes: image.rest_of_section(address)?.1.to_vec() },
            None => Region { address: 0, bytes: Vec::new() },
        };
        Ok(Self {
            name,
            code: all.iter().map(|i| Decoded::new(*i, index(i.near_branch_target()))).collect(),
            constants,
            guarded: begin..end,
            exit,
            is_linked: linked_at.is_some(),
        })
    }

    /// The code without the `int3`s that the kernel may put after the last return.
    pub(crate) fn without_traps(&self) -> &[Decoded] {
        let last = self.code.iter().rposition(|op| op.iced.mnemonic() != Mnemonic::Int3);
        &self.code[..last.map_or(0, |last| last + 1)]
    }

    /// An instruction as a disassembler shows it.
    pub(crate) fn describe(&self, index: usize) -> String {
        self.code.get(index).map_or("the end of the code".into(), |Decoded { iced, .. }| {
            format!("{}+{:#x} `{iced}`", self.name, iced.ip() - self.code[0].iced.ip())
        })
    }
}

/// An ELF file, with an address for each section.
struct Image<'a> {
    file: File<'a>,
    bias: u64,
}

impl<'a> Image<'a> {
    /// What to add to the addresses that the file gives within a section.
    fn base(&self, section: SectionIndex) -> u64 {
        match self.file.kind() {
            ObjectKind::Relocatable => section.0 as u64 * SECTION_SIZE,
            _ => self.bias,
        }
    }

    fn address(&self, symbol: &impl ObjectSymbol<'a>) -> Result<u64, Failure> {
        match (symbol.section_index(), symbol.name()?) {
            (Some(section), _) => Ok(self.base(section).wrapping_add(symbol.address())),
            (None, "__x86_return_thunk") => Ok(RETURN_THUNK),
            (None, name) => Err(format!("the code refers to {name}").into()),
        }
    }

    /// A symbol's address and size.
    fn symbol(&self, name: &str) -> Result<(u64, u64), Failure> {
        let symbol = self.file.symbol_by_name(name).ok_or(format!("no symbol {name}"))?;
        Ok((self.address(&symbol)?, symbol.size()))
    }

    fn rest_of_section(&self, address: u64) -> Result<(SectionIndex, &'a [u8]), Failure> {
        let found = self.file.sections().find_map(|section| {
            let start = self.base(section.index()).wrapping_add(section.address());
            let is_loaded = self.file.kind() == ObjectKind::Relocatable || section.address() != 0;
            let rest = section.data().ok()?.get(address.checked_sub(start)? as usize..)?;
            (is_loaded && !rest.is_empty()).then_some((section.index(), rest))
        });
        Ok(found.ok_or("an address lies in no section")?)
    }

    /// `len` bytes at `start`, as a loader would leave them.
    fn relocated(&self, start: u64, len: usize) -> Result<Vec<u8>, Failure> {
        let (section, rest) = self.rest_of_section(start)?;
        let mut bytes = rest.get(..len).ok_or("the code leaves its section")?.to_vec();
        for (offset, relocation) in self.file.section_by_index(section)?.relocations() {
            let place = self.base(section) + offset;
            let index = place.wrapping_sub(start) as usize;
            let Some(field) = bytes.get_mut(index..).and_then(<[u8]>::first_chunk_mut) else {
                continue;
            };
            let (
                RelocationKind::Relative | RelocationKind::PltRelative,
                32,
                RelocationTarget::Symbol(symbol),
            ) = (relocation.kind(), relocation.size(), relocation.target())
            else {
                return Err(format!("unexpected {relocation:?}").into());
            };
            let target = self.address(&self.file.symbol_by_index(symbol)?)?;
            let distance = target.wrapping_add_signed(relocation.addend()).wrapping_sub(place);
            *field = (distance as u32).to_le_bytes();
        }
        Ok(bytes)
    }
}
