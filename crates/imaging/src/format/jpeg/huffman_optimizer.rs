//! Builds the Huffman table that is optimal for given symbol frequencies (ITU T.81 section K.2).

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::huffman::MAX_CODE_LENGTH;

/// Takes the all-ones code, which no real symbol may have.
const RESERVED_SYMBOL: usize = 256;

pub struct OptimalTable {
    /// The number of codes of each length from 1 to 16.
    pub code_counts: [u8; MAX_CODE_LENGTH],
    /// The symbols whose frequency is not zero, in code order.
    pub symbols: Vec<u8>,
}

/// The derived ordering pops the lowest frequency first, and the highest leaf index on a tie.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Subtree {
    frequency: Reverse<u64>,
    leaf_index: usize,
    root_index: usize,
}

pub fn build_optimal_table(frequencies: &[u32; 256]) -> OptimalTable {
    let symbols: Vec<_> =
        (0..256).filter(|&symbol| frequencies[symbol] > 0).chain([RESERVED_SYMBOL]).collect();
    let lengths = compute_code_lengths(symbols.iter().map(|&symbol| *frequencies.get(symbol).unwrap_or(&1)));

    // Indexed by code length.
    let mut counts = [0u16; RESERVED_SYMBOL + 1];
    lengths.iter().for_each(|&length| counts[length] += 1);
    limit_code_lengths(&mut counts);
    if let Some(longest_count) = counts.iter_mut().rfind(|count| **count > 0) {
        *longest_count -= 1;
    }

    let mut leaf_indices: Vec<_> = (0..symbols.len() - 1).collect();
    leaf_indices.sort_by_key(|&index| lengths[index]);
    OptimalTable {
        code_counts: std::array::from_fn(|index| counts[index + 1] as u8),
        symbols: leaf_indices.into_iter().map(|index| symbols[index] as u8).collect(),
    }
}

/// Returns the depth of each leaf in the Huffman tree for `frequencies`.
fn compute_code_lengths(frequencies: impl Iterator<Item = u32>) -> Vec<usize> {
    let mut heap: BinaryHeap<_> = frequencies
        .enumerate()
        .map(|(index, frequency)| Subtree {
            frequency: Reverse(frequency.into()),
            leaf_index: index,
            root_index: index,
        })
        .collect();
    let leaf_count = heap.len();
    // The leaves come first, then the internal nodes in order of creation.
    let mut parents = vec![0; leaf_count];
    while let (Some(first), Some(second)) = (heap.pop(), heap.pop()) {
        let root_index = parents.len();
        parents[first.root_index] = root_index;
        parents[second.root_index] = root_index;
        parents.push(0);
        heap.push(Subtree {
            frequency: Reverse(first.frequency.0 + second.frequency.0),
            root_index,
            ..first
        });
    }
    let mut depths = vec![0; parents.len()];
    for index in (0..parents.len() - 1).rev() {
        depths[index] = depths[parents[index]] + 1;
    }
    depths.truncate(leaf_count);
    depths
}

/// Rebalances the tree until no code exceeds 16 bits. `counts` is indexed by code length.
fn limit_code_lengths(counts: &mut [u16]) {
    for length in (MAX_CODE_LENGTH + 1..counts.len()).rev() {
        while counts[length] > 0
            && let Some(shorter_length) = counts[..length - 1].iter().rposition(|&count| count > 0)
        {
            // Of two sibling leaves, one replaces its parent and the other pairs with a shallower leaf.
            counts[length] -= 2;
            counts[length - 1] += 1;
            counts[shorter_length] -= 1;
            counts[shorter_length + 1] += 2;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::huffman::{AC_CLASS, TableDefinition};
    use super::*;

    #[test]
    fn frequent_symbols_get_short_codes() {
        let mut frequencies = [0; 256];
        frequencies[3..7].copy_from_slice(&[2, 16, 4, 8]);
        let table = build_optimal_table(&frequencies);
        assert_eq!(table.code_counts[..5], [1, 1, 1, 1, 0]);
        assert_eq!(table.symbols, [4, 6, 5, 3]);
    }

    #[test]
    fn codes_are_limited_to_16_bits_and_none_is_all_ones() {
        // Powers of two give the deepest tree.
        for symbol_count in 0..=32 {
            let frequencies =
                std::array::from_fn(|symbol| if symbol < symbol_count { 1 << symbol } else { 0 });
            let OptimalTable { code_counts, symbols } = build_optimal_table(&frequencies);
            let definition = TableDefinition { slot: AC_CLASS, code_counts: &code_counts, symbols: &symbols };
            definition.ensure_valid().unwrap();
            assert_eq!(definition.codewords().count(), symbol_count);
        }
    }
}
