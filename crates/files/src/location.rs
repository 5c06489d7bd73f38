//! Names of files, as Hadoop writes them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A file's full name. Unlike a URL's, its path is raw: `%`, `?`, `#` and spaces stand for themselves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    /// In lower case.
    pub scheme: String,
    /// `host`, `host:port`, a name service, or empty.
    pub authority: String,
    pub path: String,
}

impl Location {
    /// A location from its parts. An empty scheme, or an empty authority under the same scheme, is taken from
    /// `default_file_system` (Hadoop's `fs.defaultFS`).
    pub fn new(scheme: &str, authority: &str, path: &str, default_file_system: &str) -> Self {
        let (default_scheme, default_authority, _) = split(default_file_system);
        let scheme = [scheme, default_scheme].into_iter().find(|scheme| !scheme.is_empty()).unwrap_or("file");
        let inherits = authority.is_empty() && scheme.eq_ignore_ascii_case(default_scheme);
        Self {
            scheme: scheme.to_ascii_lowercase(),
            authority: if inherits { default_authority } else { authority }.to_owned(),
            path: path.to_owned(),
        }
    }

    /// Reads `scheme://authority/path`, `scheme:/path` or `/path`.
    pub fn parse(text: &str, default_file_system: &str) -> Self {
        let (scheme, authority, path) = split(text);
        Self::new(scheme, authority, path, default_file_system)
    }

    /// Whether the file is on this machine.
    pub fn is_local(&self) -> bool {
        self.scheme == "file"
    }

    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').find(|part| !part.is_empty()).unwrap_or_default()
    }

    /// The location of something in this folder.
    pub fn join(&self, name: &str) -> Self {
        Self { path: format!("{}/{name}", self.path.trim_end_matches('/')), ..self.clone() }
    }
}

fn split(text: &str) -> (&str, &str, &str) {
    let (scheme, rest) = text.split_once(':').filter(|(scheme, _)| !scheme.contains('/')).unwrap_or(("", text));
    match rest.strip_prefix("//") {
        Some(rest) => {
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            (scheme, authority, path)
        }
        None => (scheme, "", rest),
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}://{}{}", self.scheme, self.authority, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_parts_come_from_the_default_file_system() {
        for (text, expected) in [
            ("/tmp/a b%20#c", "hdfs://name:8020/tmp/a b%20#c"),
            ("/tmp/a:b", "hdfs://name:8020/tmp/a:b"),
            ("hdfs:///logs", "hdfs://name:8020/logs"),
            ("HDFS://other/logs", "hdfs://other/logs"),
            ("file:/tmp/x", "file:///tmp/x"),
            ("file:///tmp/x", "file:///tmp/x"),
        ] {
            assert_eq!(Location::parse(text, "hdfs://name:8020/").to_string(), expected);
        }
        assert!(Location::parse("/tmp/x", "").is_local());
    }

    #[test]
    fn a_trailing_slash_does_not_hide_the_name() {
        let folder = Location::parse("file:///tmp/jars/", "");
        assert_eq!(folder.name(), "jars");
        assert_eq!(folder.join("a.jar").path, "/tmp/jars/a.jar");
    }
}
