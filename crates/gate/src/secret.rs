//! The cluster secret, by which remote nodes and administrators prove themselves.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const FEWEST_BYTES: usize = 16;
const MOST_BYTES: usize = 4096;

/// Why a file of secrets or certificates cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{key} {problem}")]
pub struct SecretError {
    key: &'static str,
    problem: String,
}

impl SecretError {
    /// `problem` follows the key that names the file.
    pub(crate) fn new(key: &'static str, problem: impl ToString) -> Self {
        Self { key, problem: problem.to_string() }
    }

    pub(crate) fn in_file(key: &'static str, path: &Path, problem: impl Display) -> Self {
        Self::new(key, format_args!("{}: {problem}", path.display()))
    }
}

/// The file's text, less what editors add around it, so that every machine reads the same secret.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>, SecretError> {
    let refuse = |problem: String| SecretError::in_file("heddle.cluster-secret-file", path, problem);
    let unreadable = |error: std::io::Error| refuse(error.to_string());
    let file = File::open(path).map_err(unreadable)?;
    let mode = file.metadata().map_err(unreadable)?.permissions().mode();
    let mut bytes = Vec::new();
    file.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if mode & 0o006 != 0 {
        return Err(refuse("every account can read or change it; run `chmod 600` on it".to_owned()));
    }
    let secret = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
    if secret.len() < FEWEST_BYTES || bytes.len() > MOST_BYTES {
        return Err(refuse(format!(
            "a secret has {FEWEST_BYTES} to {MOST_BYTES} bytes; make one with `head -c 32 /dev/urandom | base64`"
        )));
    }
    Ok(secret.to_owned())
}
