//! As much of Java's object serialization as it takes to read an IFile's index. Nothing is ever run or resolved.

use std::io;
use std::rc::Rc;

use super::encoding::{damaged, read_array, read_java_text};

const HEADER: [u8; 4] = [0xac, 0xed, 0, 5];
const FIRST_HANDLE: u32 = 0x7e_0000;
/// Of objects within objects, and of classes above a class. An index has about ten levels.
const DEEPEST: usize = 48;

mod tag {
    pub const NULL: u8 = 0x70;
    pub const REFERENCE: u8 = 0x71;
    pub const CLASS: u8 = 0x72;
    pub const OBJECT: u8 = 0x73;
    pub const STRING: u8 = 0x74;
    pub const BYTES: u8 = 0x77;
    pub const END: u8 = 0x78;
    pub const ENUM: u8 = 0x7e;
}

#[derive(Clone)]
enum Value {
    Text(Rc<str>),
    Long(i64),
    Class(Rc<Class>),
    Other,
}

struct Class {
    /// Each with its type's letter.
    fields: Vec<(u8, Rc<str>)>,
    /// Whether its own code wrote more after them, as a collection writes its members.
    writes_more: bool,
    parent: Option<Rc<Class>>,
}

/// An object's fields.
pub struct Object(Vec<(Rc<str>, Value)>);

impl Object {
    pub fn text(&self, name: &str) -> Option<Rc<str>> {
        if let Value::Text(text) = self.field(name)? { Some(Rc::clone(text)) } else { None }
    }

    pub fn count(&self, name: &str) -> Option<u64> {
        if let Value::Long(number) = self.field(name)? { u64::try_from(*number).ok() } else { None }
    }

    fn field(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(own, _)| **own == *name).map(|(_, value)| value)
    }
}

/// Shows `visit` every object in the stream, each after those that it holds.
pub fn visit_objects(bytes: &[u8], visit: impl FnMut(Object)) -> io::Result<()> {
    let rest = bytes.strip_prefix(&HEADER).ok_or_else(unreadable)?;
    Reader { rest, handles: Vec::new(), visit }.value(0).map(drop)
}

fn unreadable() -> io::Error {
    damaged("its index cannot be read")
}

struct Reader<'a, Visit> {
    rest: &'a [u8],
    handles: Vec<Value>,
    visit: Visit,
}

impl<Visit: FnMut(Object)> Reader<'_, Visit> {
    fn value(&mut self, depth: usize) -> io::Result<Value> {
        if depth > DEEPEST {
            return Err(unreadable());
        }
        match self.byte()? {
            tag::NULL => {}
            tag::REFERENCE => {
                let handle = u32::from_be_bytes(read_array(&mut self.rest)?).wrapping_sub(FIRST_HANDLE);
                return self.handles.get(handle as usize).cloned().ok_or_else(unreadable);
            }
            tag::STRING => {
                let text = Value::Text(read_java_text(&mut self.rest)?.into());
                self.handles.push(text.clone());
                return Ok(text);
            }
            tag::CLASS => return self.class(depth + 1),
            tag::OBJECT => self.object(depth + 1)?,
            tag::ENUM => {
                self.value(depth + 1)?;
                self.handles.push(Value::Other);
                self.value(depth + 1)?;
            }
            tag::BYTES => {
                let length = self.byte()?;
                self.skip(length.into())?;
            }
            _ => return Err(unreadable()),
        }
        Ok(Value::Other)
    }

    fn class(&mut self, depth: usize) -> io::Result<Value> {
        // Its name and its version.
        read_java_text(&mut self.rest)?;
        self.skip(8)?;
        let handle = self.handles.len();
        self.handles.push(Value::Other);
        let (writes_more, mut fields) = (self.byte()? & 1 == 1, Vec::new());
        for _ in 0..u16::from_be_bytes(read_array(&mut self.rest)?) {
            let letter = self.byte()?;
            fields.push((letter, read_java_text(&mut self.rest)?.into()));
            if matches!(letter, b'L' | b'[') {
                self.value(depth)?;
            }
        }
        self.until_end(depth)?;
        let parent = if let Value::Class(parent) = self.value(depth)? { Some(parent) } else { None };
        let class = Class { fields, writes_more, parent };
        if class.lineage().count() > DEEPEST {
            return Err(unreadable());
        }
        self.handles[handle] = Value::Class(Rc::new(class));
        Ok(self.handles[handle].clone())
    }

    fn object(&mut self, depth: usize) -> io::Result<()> {
        let Value::Class(class) = self.value(depth)? else { return Err(unreadable()) };
        self.handles.push(Value::Other);
        let mut fields = Vec::new();
        for class in Vec::from_iter(class.lineage()).into_iter().rev() {
            for (letter, name) in &class.fields {
                let value = match letter {
                    b'J' => Value::Long(i64::from_be_bytes(read_array(&mut self.rest)?)),
                    b'I' | b'F' => self.skip(4).map(|()| Value::Other)?,
                    b'B' | b'Z' => self.skip(1).map(|()| Value::Other)?,
                    b'L' | b'[' => self.value(depth)?,
                    _ => return Err(unreadable()),
                };
                fields.push((Rc::clone(name), value));
            }
            if class.writes_more {
                self.until_end(depth)?;
            }
        }
        (self.visit)(Object(fields));
        Ok(())
    }

    fn until_end(&mut self, depth: usize) -> io::Result<()> {
        while self.rest.first() != Some(&tag::END) {
            self.value(depth)?;
        }
        self.skip(1)
    }

    fn byte(&mut self) -> io::Result<u8> {
        read_array(&mut self.rest).map(|[byte]| byte)
    }

    fn skip(&mut self, count: usize) -> io::Result<()> {
        self.rest.split_off(..count).map(drop).ok_or_else(unreadable)
    }
}

impl Class {
    fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |class| class.parent.as_deref())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// An object of a class `A` with a long `n` of 7, a string `s` of "x", and a block of bytes after them.
    const STREAM: &[u8] = b"\xac\xed\0\x05sr\0\x01A12345678\x03\0\x02J\0\x01nL\0\x01st\0\x01Txp\
        \0\0\0\0\0\0\0\x07t\0\x01xw\x01-x";

    #[test]
    fn fields_are_read_and_endless_nesting_is_refused() {
        let mut seen = Vec::new();
        visit_objects(STREAM, |object| seen.push((object.count("n"), object.text("s")))).unwrap();
        assert_eq!(seen, [(Some(7), Some("x".into()))]);
        assert!(visit_objects(&[&HEADER[..], &[tag::OBJECT; 100_000]].concat(), drop).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn damage_never_panics(place in 0..STREAM.len(), byte in prop_oneof![0x70..0x7f_u8, any::<u8>()]) {
            prop_assert!(visit_objects(&STREAM[..place], drop).is_err());
            let mut bytes = STREAM.to_vec();
            bytes[place] = byte;
            visit_objects(&bytes, drop).ok();
        }
    }
}
