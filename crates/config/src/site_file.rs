//! One of Hadoop's `<configuration>` files, with all that it includes, as a list of properties.

use std::fmt::Write;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use roxmltree::Node;

use crate::document::{Xml, children, read_text, text_of};
use crate::finding::{Fault, Position, quoted};

const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_INCLUDES: usize = 1000;

/// A `<property>`, as written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    /// Untrimmed. To Hadoop an empty value sets nothing, so it is `None`.
    pub value: Option<String>,
    pub is_final: bool,
    /// The line of the name.
    pub position: Position,
    /// The older name that the file has, once `name` has been brought up to date.
    pub(crate) older_name: Option<&'static str>,
    /// An element inside the value, such as a template leaves.
    pub(crate) stray_element: Option<String>,
}

impl Entry {
    /// What a reader will find on its line.
    pub(crate) fn written_name(&self) -> &str {
        self.older_name.unwrap_or(&self.name)
    }
}

/// A file's properties in order, those of included files in their place.
#[derive(Debug, Default)]
pub struct SiteFile {
    pub entries: Vec<Entry>,
    /// Things that Hadoop passes over in silence.
    pub(crate) oddities: Vec<Fault>,
    open_files: Vec<PathBuf>,
    includes: usize,
}

impl SiteFile {
    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>, Fault> {
        let text = match read_text(path) {
            Ok(text) => text,
            // A dangling link is a file that someone meant to be there.
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
            Err(error) => {
                return Err(Fault { position: Position::whole(path), message: format!("cannot read it: {error}") });
            }
        };
        let mut file = Self::default();
        file.add_file(path, &text)?;
        Ok(Some(file))
    }

    fn add_file(&mut self, path: &Path, text: &str) -> Result<(), Fault> {
        let xml = Xml::parse(path, text)?;
        let root = xml.root().tag_name().name();
        if root != "configuration" && (self.open_files.is_empty() || root != "property") {
            return Err(xml.fault(xml.root(), format!("the top element is <{root}>, not <configuration>")));
        }
        self.open_files.push(path.canonicalize().unwrap_or_else(|_| path.to_owned()));
        self.add_element(&xml, xml.root())?;
        self.open_files.pop();
        Ok(())
    }

    fn add_element(&mut self, xml: &Xml<'_>, element: Node<'_, '_>) -> Result<(), Fault> {
        match element.tag_name().name() {
            "configuration" => return self.add_children(xml, element),
            "include" => return self.add_include(xml, element),
            "property" => self.add_property(xml, element),
            other => {
                self.oddities.push(xml.fault(element, format!("<{other}> is not a <property>")));
                // Hadoop finds properties at any depth.
                let mut holders = element.children().filter(|child| child.first_element_child().is_some());
                return holders.try_for_each(|child| self.add_element(xml, child));
            }
        }
        Ok(())
    }

    fn add_children(&mut self, xml: &Xml<'_>, parent: Node<'_, '_>) -> Result<(), Fault> {
        parent.children().filter(Node::is_element).try_for_each(|child| self.add_element(xml, child))
    }

    fn add_property(&mut self, xml: &Xml<'_>, property: Node<'_, '_>) {
        let element = |name| children(property, name).last();
        let field = |name| element(name).map(text_of).or_else(|| property.attribute(name).map(str::to_owned));
        let Some(name) = field("name").map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()) else {
            return self.oddities.push(xml.fault(property, "this <property> has no <name>, and sets nothing"));
        };
        if children(property, "name").count() > 1 || children(property, "value").count() > 1 {
            let message = format!("this <property> has several names or values; only the last, {name}, is set");
            self.oddities.push(xml.fault(property, message));
        }
        if field("value").is_none() {
            self.oddities.push(xml.fault(property, format!("{name} has no <value>, and is not set")));
        }
        self.entries.push(Entry {
            name,
            value: field("value").filter(|value| !value.is_empty()),
            is_final: field("final").is_some_and(|flag| flag.trim() == "true"),
            position: xml.position(element("name").unwrap_or(property)),
            older_name: None,
            stray_element: element("value")
                .and_then(|value| value.first_element_child())
                .map(|stray| stray.tag_name().name().to_owned()),
        });
    }

    fn add_include(&mut self, xml: &Xml<'_>, include: Node<'_, '_>) -> Result<(), Fault> {
        let href = include.attribute("href").ok_or_else(|| xml.fault(include, "this include has no href"))?;
        let refusal = |cause: &str| xml.fault(include, format!("cannot include {}: {cause}", quoted(href)));
        let local = href.strip_prefix("file://").or_else(|| href.strip_prefix("file:")).unwrap_or(href);
        if local.contains("://") {
            return Err(refusal("only local files are included"));
        }
        let path = xml.position(include).file.parent().unwrap_or(Path::new("")).join(local);
        self.includes += 1;
        if path.canonicalize().is_ok_and(|real| self.open_files.contains(&real)) {
            return Err(refusal("it includes itself"));
        }
        if self.open_files.len() > MAX_INCLUDE_DEPTH || self.includes > MAX_INCLUDES {
            return Err(refusal(&format!("the limit is {MAX_INCLUDES} includes, {MAX_INCLUDE_DEPTH} deep")));
        }
        match (read_text(&path), children(include, "fallback").next()) {
            (Ok(text), _) => self.add_file(&path, &text),
            (Err(error), Some(fallback)) if error.kind() == ErrorKind::NotFound => self.add_children(xml, fallback),
            (Err(error), _) => Err(refusal(&format!("{}: {error}", path.display()))),
        }
    }
}

/// The text of a site file that sets these names and values.
pub fn site_file_text<'text>(properties: impl IntoIterator<Item = (&'text str, &'text str)>) -> String {
    let escape =
        |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\r', "&#13;");
    let mut text = String::from("<configuration>\n");
    for (name, value) in properties {
        // Writing to a string cannot fail.
        let _ = writeln!(text, "  <property><name>{}</name><value>{}</value></property>", escape(name), escape(value));
    }
    text + "</configuration>\n"
}
