//! The cluster secret, by which remote nodes and administrators prove themselves.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const FEWEST_BYTES: usize = 16;
const MOST_BYTES: usize = 4096;

/// Why the secret file cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("heddle.cluster-secret-file {}: {problem}", path.display())]
pub struct SecretError {
    path: PathBuf,
    problem: String,
}

/// The file's text, less what editors add around it, so that every machine reads the same secret.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>, SecretError> {
    let refuse = |problem: String| SecretError { path: path.to_owned(), problem };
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
