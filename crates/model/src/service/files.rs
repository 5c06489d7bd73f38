//! Configuration files: checking their declarations, and writing each format so that values stay values.

use std::fmt::Write;

use super::extras::{InlineFile, Template, TemplateVariables};
use super::fault::{SpecFault, require};
use super::spec::{ConfigurationFile, FileKind, Properties};
use super::text::{escape_xml, is_variable_name, shell_quote};

/// A checked entry of `configuration.files`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileDefinition {
    pub kind: FileKind,
    /// The `dest_file`.
    pub name: String,
    pub source: Option<String>,
    pub properties: Properties,
}

impl FileDefinition {
    pub(super) fn check(file: &ConfigurationFile) -> Result<Self, SpecFault> {
        let kind = file.kind.ok_or_else(|| SpecFault::new("type", "is required"))?;
        let name = &file.dest_file;
        require(!name.is_empty(), "dest_file", "is required")?;
        let stays_inside = name.split('/').all(|part| !matches!(part, "" | "." | ".."));
        require(stays_inside, "dest_file", "must be a relative path without `..` (absolute ones are Docker mounts)")?;
        let source = file.src_file.clone().filter(|source| !source.is_empty());
        match kind {
            FileKind::Static | FileKind::Archive => require(source.is_some(), "src_file", "is required")?,
            FileKind::Template => {
                let has_text = source.is_some() != file.properties.contains_key("content");
                require(has_text, "src_file", "a TEMPLATE needs either this or the property `content`")?;
            }
            FileKind::HadoopXml => {}
            _ => require(source.is_none(), "src_file", "only HADOOP_XML, TEMPLATE, STATIC and ARCHIVE take one")?,
        }
        for (key, value) in &file.properties {
            let field = format!("properties[{key}]");
            require(kind != FileKind::Env || is_variable_name(key), &field, "is not a variable's name")?;
            let fits_xml = |text: &str| !text.contains(|c: char| c < ' ' && !matches!(c, '\t' | '\n' | '\r'));
            let is_xml = matches!(kind, FileKind::Xml | FileKind::HadoopXml);
            require(!is_xml || (fits_xml(key) && fits_xml(value)), &field, "XML cannot hold control characters")?;
        }
        Ok(Self { kind, name: name.clone(), source, properties: file.properties.clone() })
    }

    /// Whether the file is fetched as it is, rather than rendered.
    pub fn is_fetched(&self) -> bool {
        matches!(self.kind, FileKind::Static | FileKind::Archive)
    }

    /// Where the file lands, relative to the container's folder.
    pub fn path(&self) -> String {
        format!("{}/{}", if self.is_fetched() { "resources" } else { "conf" }, self.name)
    }

    /// The link name under which a template is localized.
    pub(super) fn template_link(&self) -> String {
        format!("templates/{}", self.name)
    }

    /// Renders the file. `fill` fills in the variables of one value; `variables` lists all, for a template on the
    /// node, and is told whether to escape them for XML.
    pub(super) fn render(
        &self,
        fill: impl Fn(&str) -> String,
        variables: impl FnOnce(bool) -> TemplateVariables,
    ) -> InlineFile {
        let values: Properties = self.properties.iter().map(|(key, value)| (key.clone(), fill(value))).collect();
        let (content, template) = match (&self.source, self.kind) {
            (None, _) => (format_values(self.kind, &values), None),
            (Some(_), FileKind::HadoopXml) => {
                let (variables, insert_before) = (variables(true), Some("</configuration>".to_owned()));
                (xml_properties(&values), Some(Template { source: self.template_link(), variables, insert_before }))
            }
            (Some(_), _) => {
                let mut variables = variables(false);
                variables.own.extend(values);
                (String::new(), Some(Template { source: self.template_link(), variables, insert_before: None }))
            }
        };
        InlineFile { path: self.path(), content, template }
    }
}

fn format_values(kind: FileKind, values: &Properties) -> String {
    let lines = |line: fn(&str, &str) -> String| values.iter().map(|(key, value)| line(key, value)).collect::<Vec<_>>();
    match kind {
        FileKind::Xml | FileKind::HadoopXml => format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<configuration>\n{}</configuration>\n",
            xml_properties(values)
        ),
        FileKind::Properties => {
            lines(|key, value| format!("{}={}\n", escape_property(key, " =:#!"), escape_property(value, ""))).concat()
        }
        FileKind::Json => {
            format!("{{\n{}\n}}\n", lines(|key, value| format!("  {}: {}", quoted(key), quoted(value))).join(",\n"))
        }
        FileKind::Yaml => lines(|key, value| format!("{}: {}\n", quoted(key), yaml_scalar(value))).concat(),
        FileKind::Env => lines(|key, value| format!("export {key}={}\n", shell_quote(value))).concat(),
        FileKind::Template | FileKind::Static | FileKind::Archive => values.get("content").cloned().unwrap_or_default(),
    }
}

fn xml_properties(values: &Properties) -> String {
    let property = |(key, value): (&String, &String)| {
        format!("  <property><name>{}</name><value>{}</value></property>\n", escape_xml(key), escape_xml(value))
    };
    values.iter().map(property).collect()
}

/// Java reads `.properties` as Latin-1, so anything beyond ASCII is escaped; the folder marks must survive.
fn escape_property(text: &str, special: &str) -> String {
    let mut escaped = String::new();
    for (position, character) in text.char_indices() {
        if character == '\\' || special.contains(character) || (position == 0 && character == ' ') {
            escaped.extend(['\\', character]);
        } else if matches!(character, ' '..='~' | '\u{fdd0}' | '\u{fdd1}') {
            escaped.push(character);
        } else {
            push_unicode_escapes(&mut escaped, character);
        }
    }
    escaped
}

/// A string in double quotes, valid in both JSON and YAML.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            _ if character.is_control() => push_unicode_escapes(&mut quoted, character),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}

/// Whole numbers and booleans stay bare, since programs that read YAML expect their types.
fn yaml_scalar(text: &str) -> String {
    let is_bare =
        matches!(text, "true" | "false") || text.parse::<i64>().is_ok_and(|number| number.to_string() == text);
    if is_bare { text.to_owned() } else { quoted(text) }
}

fn push_unicode_escapes(text: &mut String, character: char) {
    for unit in character.encode_utf16(&mut [0; 2]) {
        write!(text, "\\u{unit:04x}").expect("a String takes any text");
    }
}
