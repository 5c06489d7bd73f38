//! Reads the kernel's `name value` files, such as `memory.stat` and `/proc/PID/status`.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// The text of such a file.
pub(crate) struct Fields(String);

impl Fields {
    /// Reads from the start in one call, so that an open file can be read again and again, cheaply.
    pub(crate) fn read(file: &File) -> io::Result<Self> {
        let mut size = 4096;
        loop {
            let mut bytes = vec![0; size];
            let length = file.read_at(&mut bytes, 0)?;
            if length < size {
                // A process may give itself a name that is not UTF-8.
                return Ok(Self(String::from_utf8_lossy(&bytes[..length]).into_owned()));
            }
            size *= 4;
        }
    }

    /// The number after the line's first word, `name`.
    pub(crate) fn get(&self, name: &str) -> Option<u64> {
        let mut rests = self.0.lines().filter_map(|line| line.strip_prefix(name));
        rests.find(|rest| rest.starts_with([' ', '\t']))?.split_ascii_whitespace().next()?.parse().ok()
    }

    /// The number in a file that holds nothing else.
    pub(crate) fn only(&self) -> Option<u64> {
        self.0.trim().parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn finds_whole_names_in_long_files_that_are_not_text() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"Name:\t\xff\xfe\n").unwrap();
        file.write_all("rss_huge 7\n".repeat(1000).as_bytes()).unwrap();
        file.write_all(b"rss 12\nRssAnon:\t   96 kB\n").unwrap();
        let fields = Fields::read(&file).unwrap();
        assert_eq!([fields.get("rss"), fields.get("RssAnon:"), fields.get("Rss")], [Some(12), Some(96), None]);
    }
}
