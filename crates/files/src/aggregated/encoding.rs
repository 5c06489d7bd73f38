//! TFile's variable-length integers, and Java's strings.

use std::io::{self, Read};

pub fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the aggregated log is damaged: {what}"))
}

/// The forms of two, three and four bytes: how many bytes follow the first, the bound of the number's high part, and
/// what is taken off that part to make the first byte.
const SHORT_FORMS: [(usize, i64, i64); 3] = [(1, 20, 52), (2, 16, 88), (3, 8, 112)];

pub fn put_number(out: &mut Vec<u8>, number: i64) {
    let bytes = number.to_be_bytes();
    if (-32..128).contains(&number) {
        return out.push(bytes[7]);
    }
    let fits = |&&(tail, bound, _): &&(usize, i64, i64)| (-bound..bound).contains(&(number >> (8 * tail)));
    let (first, tail) = match SHORT_FORMS.iter().find(fits) {
        Some(&(tail, _, bias)) => ((number >> (8 * tail)) - bias, tail),
        None => {
            let tail = (64 - (number ^ (number >> 63)).leading_zeros() as usize) / 8 + 1;
            (tail as i64 - 129, tail)
        }
    };
    out.push(first as u8);
    out.extend(&bytes[8 - tail..]);
}

pub fn read_number(from: &mut impl Read) -> io::Result<i64> {
    let first = i64::from(i8::from_be_bytes(read_array(from)?));
    if first >= -32 {
        return Ok(first);
    }
    let (mut number, tail) = match SHORT_FORMS.iter().find(|(_, bound, bias)| first + bias >= -bound) {
        Some(&(tail, _, bias)) => (first + bias, tail),
        None => (i64::from(i8::from_be_bytes(read_array(from)?)), (first + 128) as usize),
    };
    for _ in 0..tail {
        number = number << 8 | i64::from(read_array::<1>(from)?[0]);
    }
    Ok(number)
}

pub fn read_count(from: &mut impl Read) -> io::Result<u64> {
    read_number(from)?.try_into().map_err(|_| damaged("a length is negative"))
}

pub fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as i64);
    out.extend(bytes);
}

/// Names and keys are short, so a longer length is damage and not worth the memory.
pub fn read_sized(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let length = u16::try_from(read_number(from)?).map_err(|_| damaged("a name's length is out of range"))?;
    read_bytes(from, length)
}

/// Java's `writeUTF`: a length, then UTF-16 units each encoded as UTF-8 would, with NUL in two bytes.
pub fn java_text(text: &str) -> io::Result<Vec<u8>> {
    let mut out = vec![0, 0];
    let continuation = |bits: u16| 0x80 | (bits & 0x3f) as u8;
    for unit in text.encode_utf16() {
        match unit {
            1..0x80 => out.push(unit as u8),
            0 | 0x80..0x800 => out.extend([0xc0 | (unit >> 6) as u8, continuation(unit)]),
            _ => out.extend([0xe0 | (unit >> 12) as u8, continuation(unit >> 6), continuation(unit)]),
        }
    }
    let length = u16::try_from(out.len() - 2).map_err(|_| io::Error::other("a name or an ACL is over 64 KB long"))?;
    out[..2].copy_from_slice(&length.to_be_bytes());
    Ok(out)
}

pub fn read_java_text(from: &mut impl Read) -> io::Result<String> {
    let length = u16::from_be_bytes(read_array(from)?);
    let mut units: Vec<u16> = Vec::new();
    for byte in read_bytes(from, length)? {
        match (byte, units.last_mut()) {
            (0x80..0xc0, Some(unit)) => *unit = *unit << 6 | u16::from(byte & 0x3f),
            (0xc0.., _) => units.push(u16::from(byte & 0x1f)),
            _ => units.push(byte.into()),
        }
    }
    Ok(String::from_utf16_lossy(&units))
}

pub fn read_array<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn read_bytes(from: &mut impl Read, length: u16) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length.into()];
    from.read_exact(&mut bytes).map(|()| bytes)
}
