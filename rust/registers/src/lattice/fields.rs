//! Public coefficients, as little-endian fields of equal width in a string of bytes.

/// Writes each field of `packed` to `out` as a 16-bit number. `bits` is 12 at most.
pub(super) fn unpack(packed: &[u8], bits: usize, out: &mut [u8]) {
    // The long strings have these widths, and take half the time with constant shifts.
    match bits {
        10 => unpack_inline(packed, 10, out),
        11 => unpack_inline(packed, 11, out),
        12 => unpack_inline(packed, 12, out),
        _ => unpack_inline(packed, bits, out),
    }
}

#[inline(always)]
fn unpack_inline(packed: &[u8], bits: usize, out: &mut [u8]) {
    // Four fields take at most 48 bits, and start on a nibble.
    for (index, out) in out.chunks_exact_mut(8).enumerate() {
        let (start, mask) = (4 * index * bits, (1 << bits) - 1);
        let rest = packed.get(start / 8..).unwrap_or_default();
        let short = || rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let word = rest.first_chunk().map_or_else(short, |&bytes| u64::from_le_bytes(bytes))
            >> (start % 8);
        let field = |place: usize| (word >> (place * bits) & mask) << (16 * place);
        out.copy_from_slice(&(field(0) | field(1) | field(2) | field(3)).to_le_bytes());
    }
}

/// The coefficients that a step has released.
pub(super) fn released(bytes: &[u8]) -> impl Iterator<Item = i32> + '_ {
    bytes.chunks_exact(4).map(|bytes| bytes.try_into().map_or(0, i32::from_le_bytes))
}

/// Fills `out`, which is a multiple of four bytes, with `numbers` as fields of `bits`. Each must fit.
pub(super) fn pack(mut numbers: impl Iterator<Item = i32>, bits: usize, out: &mut [u8]) {
    let (mut pending, mut count) = (0u64, 0);
    for out in out.chunks_exact_mut(4) {
        while count < 32 {
            pending |= (numbers.next().unwrap_or(0) as u64) << count;
            count += bits;
        }
        out.copy_from_slice(&(pending as u32).to_le_bytes());
        (pending, count) = (pending >> 32, count - 32);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bit_goes_where_the_standards_put_it() {
        for bits in [4, 5, 10, 11, 12] {
            let numbers: [i32; 32] =
                core::array::from_fn(|i| (i * i * 397 + 11) as i32 % (1 << bits));
            let (mut packed, mut unpacked) = ([0; 48], [0; 64]);
            let packed = &mut packed[..4 * bits];
            pack(numbers.into_iter(), bits, packed);
            for bit in 0..32 * bits {
                assert_eq!(
                    i32::from(packed[bit / 8] >> (bit % 8) & 1),
                    numbers[bit / bits] >> (bit % bits) & 1
                );
            }
            unpack(packed, bits, &mut unpacked);
            assert_eq!(
                unpacked,
                numbers.map(|number| (number as u16).to_le_bytes()).as_flattened()
            );
        }
    }
}
