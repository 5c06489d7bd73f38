//! `file.out.index`, which says where each reduce's part of a map's output is.

use std::io::{self, Read};

const ENTRY_BYTES: usize = 24;
const CHECKSUM_BYTES: usize = 8;
const MOST_REDUCES: usize = 1_000_000;

/// Where one reduce's records are in the data file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub offset: u64,
    /// Before compression.
    pub raw_length: u64,
    pub length: u64,
}

/// Each part lies within a data file of `data_length` bytes.
pub fn read(index: impl Read, data_length: u64) -> io::Result<Vec<Part>> {
    let (mut bytes, longest) = (Vec::new(), MOST_REDUCES * ENTRY_BYTES + CHECKSUM_BYTES);
    if index.take(longest as u64 + 1).read_to_end(&mut bytes)? > longest {
        return Err(io::Error::other(format!("it lists more than {MOST_REDUCES} reduces")));
    }
    parse(&bytes, data_length).map_err(io::Error::other)
}

/// Three big-endian numbers of eight bytes for each reduce, and then their CRC-32 as another.
fn parse(bytes: &[u8], data_length: u64) -> Result<Vec<Part>, String> {
    let whole = bytes.split_last_chunk::<CHECKSUM_BYTES>().filter(|(entries, _)| entries.len() % ENTRY_BYTES == 0);
    let (entries, checksum) = whole.ok_or("it is cut short")?;
    if u64::from_be_bytes(*checksum) != u64::from(crc32fast::hash(entries)) {
        return Err("its checksum is wrong".to_owned());
    }
    let part = |(reduce, entry): (usize, &[[u8; 8]; 3])| {
        let [offset, raw_length, length] = entry.map(u64::from_be_bytes);
        let fits =
            offset.checked_add(length).is_some_and(|end| end <= data_length) && i64::try_from(raw_length).is_ok();
        fits.then_some(Part { offset, raw_length, length })
            .ok_or_else(|| format!("the part for reduce {reduce} lies outside file.out, which has {data_length} bytes"))
    };
    entries.as_chunks().0.as_chunks().0.iter().enumerate().map(part).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_index_reads_back_unless_damaged(lengths in vec(0..1000_u64, 1..20), at: usize, bit in 0..8_u8) {
            let offsets = lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)));
            let numbers = offsets.zip(&lengths).flat_map(|(offset, &length)| [offset, length, length]);
            let mut index: Vec<u8> = numbers.flat_map(u64::to_be_bytes).collect();
            index.extend(u64::from(crc32fast::hash(&index)).to_be_bytes());
            let total = lengths.iter().sum::<u64>();
            let parts = parse(&index, total).unwrap();
            prop_assert_eq!(parts.iter().map(|part| part.length).collect::<Vec<_>>(), lengths);
            prop_assert!(total == 0 || parse(&index, total - 1).unwrap_err().contains("outside"));

            let at = at % index.len();
            // The first entry's offset is zero, which is also the checksum of no entries.
            prop_assert!(parse(&index[..at], total).ok().is_none_or(|parts| parts.is_empty()));
            index[at] ^= 1 << bit;
            prop_assert!(parse(&index, total).is_err());
        }
    }
}
