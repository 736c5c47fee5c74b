//! One function for each routine.
//!
//! Each opens with its equation, the bounds within which that holds, and what it reads and writes.
//! The names there are the operands of its step, and R is 2^(512 `tiles`). The typed steps of
//! `tinkey-registers` see to the sizes of the operands, and that no result overlaps another operand.
//!
//! Every routine may also write the control block, and change every register but the workspace's and
//! the round keys'.

mod comb;
mod comb_ifma;
mod comb_wide;
mod divide;
mod draw;
mod exchange;
mod formulas;
mod gcm;
mod gcm_siv;
mod ghash;
mod identify;
mod ifma;
mod key_wrap;
mod ladder;
mod ladder_ifma;
mod ladder_wide;
mod linear;
mod modes;
mod montgomery;
mod packing;
mod poly_product;
mod product;
mod resident;
mod sampling;
mod select;
mod sha2;
mod sha_extensions;
mod shake;
mod sieve;
mod transfer;
mod transform;

use crate::asm::Asm;
use crate::parity;
use tinkey_registers::step::Routine;
use tinkey_registers::Features;

/// Writes `routine`, for the features that `asm` is set to.
pub(crate) fn write(asm: &Asm, routine: Routine) {
    match routine {
        Routine::Multiply => montgomery::multiply(asm),
        Routine::Subtract => linear::subtract(asm),
        Routine::Choose => select::choose(asm),
        Routine::Load => linear::load(asm),
        Routine::Add => linear::add(asm),
        Routine::Copy => linear::copy(asm),
        Routine::Select => select::select(asm),
        Routine::Windows => resident::windows(asm),
        Routine::Product => product::product(asm),
        Routine::Inverse => linear::inverse(asm),
        Routine::IsZero => linear::is_zero(asm),
        Routine::Reveal => linear::reveal(asm),
        Routine::Unwrap => gcm_siv::unwrap(asm),
        Routine::Wrap => gcm_siv::wrap(asm),
        Routine::Identify => identify::identify(asm),
        Routine::Draw => draw::draw(asm),
        Routine::Sieve => sieve::sieve(asm),
        Routine::Mask => linear::mask(asm),
        Routine::Compress => sha2::compress(asm),
        Routine::Compress256 if asm.features() >= Features::Sha => sha_extensions::compress256(asm),
        Routine::Compress256 => sha2::compress256(asm),
        Routine::Counter => modes::counter(asm),
        Routine::Ghash => ghash::ghash(asm),
        Routine::CounterGhash => gcm::counter_ghash(asm),
        Routine::Chain => modes::chain(asm),
        Routine::Xor => modes::xor(asm),
        Routine::Double => modes::double(asm),
        Routine::Encipher => modes::encipher(asm),
        Routine::Decipher => modes::decipher(asm),
        Routine::WrapPass => key_wrap::wrap_pass(asm),
        Routine::UnwrapPass => key_wrap::unwrap_pass(asm),
        Routine::Comb => comb::comb(asm),
        Routine::Ladder => ladder::ladder(asm),
        Routine::Divide => divide::divide(asm),
        Routine::CombWide => comb_wide::comb(asm),
        Routine::LadderWide => ladder_wide::ladder(asm),
        Routine::Reciprocal => divide::reciprocal(asm),
        Routine::CheckParity => parity::check(asm),
        Routine::Seed => exchange::seed(asm),
        Routine::Enclose => exchange::enclose(asm),
        Routine::Adopt => exchange::adopt(asm),
        Routine::MultiplyIfma => ifma::multiply(asm),
        Routine::WindowsIfma => ifma::windows(asm),
        Routine::TablesIfma => ifma::tables(asm),
        Routine::CombIfma => comb_ifma::comb(asm),
        Routine::LadderIfma => ladder_ifma::ladder(asm),
        Routine::Transform => transform::forward(asm),
        Routine::TransformBack => transform::back(asm),
        Routine::Map => formulas::map(asm),
        Routine::Scale => poly_product::scale(asm),
        Routine::MatrixProduct => poly_product::matrix_product(asm),
        Routine::InnerProduct => poly_product::inner_product(asm),
        Routine::Unpack => packing::unpack(asm),
        Routine::Pack => packing::pack(asm),
        Routine::Lift => transfer::lift(asm),
        Routine::Release => transfer::release(asm),
        Routine::Screen => sampling::screen(asm),
        Routine::Gather => sampling::gather(asm),
        Routine::Absorb => shake::absorb(asm),
        Routine::Hash => shake::hash(asm),
        Routine::Expand => shake::expand(asm),
        Routine::ExpandMany => shake::expand_many(asm),
        Routine::ExpandPublic => shake::expand_public(asm),
    }
}
