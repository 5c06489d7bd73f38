//! Files as text and as XML, within limits of size and nesting.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use roxmltree::{Document, Node, ParsingOptions};

use crate::finding::{Fault, Position};

const MAX_FILE_BYTES: u64 = 32 << 20;
/// The XML parser recurses, so depth is checked before it runs.
const MAX_ELEMENT_DEPTH: usize = 64;

/// The file's text, its lines ending in `\n`. Bytes that are not UTF-8 (or UTF-16, given its mark) become U+FFFD.
pub fn read_text(path: &Path) -> io::Result<String> {
    if path.metadata()?.file_type().is_fifo() {
        return Err(io::Error::other("it is a pipe, not a file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A parsed XML file that can say which line a node is on.
pub struct Xml<'text> {
    document: Document<'text>,
    file: Position,
    line_starts: Vec<usize>,
}

impl<'text> Xml<'text> {
    pub fn parse(path: &Path, text: &'text str) -> Result<Self, Fault> {
        let file = Position::whole(path);
        let line_starts: Vec<_> = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let fault = |offset, message| Fault { position: file.at_line(line_of(&line_starts, offset)), message };
        if let Some(offset) = too_deep(text) {
            return Err(fault(offset, format!("elements are nested deeper than the limit of {MAX_ELEMENT_DEPTH}")));
        }
        match Document::parse_with_options(text, ParsingOptions { allow_dtd: true, ..ParsingOptions::default() }) {
            Ok(document) => Ok(Self { document, file, line_starts }),
            Err(error @ (roxmltree::Error::UnclosedRootNode | roxmltree::Error::UnexpectedEndOfStream)) => {
                Err(fault(text.trim_end().len(), format!("the file ends too early: {error}")))
            }
            Err(error) => {
                Err(Fault { position: file.at_line(error.pos().row), message: format!("not well-formed XML: {error}") })
            }
        }
    }

    pub fn root(&self) -> Node<'_, 'text> {
        self.document.root_element()
    }

    pub fn position(&self, node: Node<'_, '_>) -> Position {
        self.file.at_line(line_of(&self.line_starts, node.range().start))
    }

    pub fn fault(&self, node: Node<'_, '_>, message: impl Into<String>) -> Fault {
        Fault { position: self.position(node), message: message.into() }
    }
}

fn line_of(line_starts: &[usize], offset: usize) -> usize {
    line_starts.partition_point(|&start| start <= offset)
}

/// The offset of the first element past the limit of depth.
fn too_deep(text: &str) -> Option<usize> {
    let (mut depth, mut offset) = (0_usize, 0);
    loop {
        offset += text[offset..].find('<')?;
        let rest = &text[offset..];
        let closers = [("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", "?>"), ("<!", "!"), ("</", ">")];
        let closer = closers.into_iter().find(|(opener, _)| rest.starts_with(opener));
        let end = rest.find(closer.map_or(">", |(_, closer)| closer))?;
        match closer {
            Some(("</", _)) => depth = depth.saturating_sub(1),
            None if !rest[..end].ends_with('/') => depth += 1,
            _ => {}
        }
        if depth > MAX_ELEMENT_DEPTH {
            return Some(offset);
        }
        offset += end;
    }
}

/// The child elements of `node` with this name.
pub fn children<'xml, 'text>(node: Node<'xml, 'text>, name: &str) -> impl Iterator<Item = Node<'xml, 'text>> {
    node.children().filter(move |child| child.is_element() && child.tag_name().name() == name)
}

/// All the text directly inside `node`, which comments may have split.
pub fn text_of(node: Node<'_, '_>) -> String {
    node.children().filter(Node::is_text).filter_map(|child| child.text()).collect()
}
