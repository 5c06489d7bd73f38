//! `hdfs://` and `viewfs://`, through a native client that follows name-node failover.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom};

use bytes::{Buf, Bytes};
use hdfs_native::client::FileStatus;
use hdfs_native::sync::{Client, ClientBuilder, FileReadStream, FileReader, FileWriter};
use hdfs_native::{HdfsError, WriteOptions};

use crate::{Access, Download, FileSystem, Location, Login, Status, Upload};

const DEFAULT_PORT: &str = "8020";
const WRITE_BUFFER_BYTES: usize = 1 << 20;
/// The client's own reader of Hadoop's XML knows no references or includes, so it is given no files to read.
pub(crate) const NO_FILES: &str = "/dev/null/none";

pub(crate) struct Hdfs(Client);

impl Hdfs {
    /// Nothing is sent until the first call.
    pub(crate) fn new(location: &Location, access: &Access) -> io::Result<Self> {
        let builder = ClientBuilder::new().with_url(url(location, access));
        let builder = builder.with_config_dir(NO_FILES).with_config(properties(location, access));
        let method = access.properties.get("hadoop.security.authentication");
        let builder = match &access.login {
            Some(Login { principal, keytab, cache }) => {
                builder.with_kerberos_principal(principal).with_kerberos_keytab(keytab).with_kerberos_cache(cache)
            }
            // A name beside a ticket would ask to act for another user.
            None if method.is_some_and(|method| method.trim().eq_ignore_ascii_case("kerberos")) => builder,
            None => builder.with_user(&access.user),
        };
        builder.build().map(Self).map_err(plain)
    }
}

pub(crate) fn url(location: &Location, access: &Access) -> String {
    format!("{}://{}", location.scheme, authority(location, access))
}

/// The client takes a port to mean one name node, and none to mean a name service. Hadoop goes by the configuration,
/// and MapReduce writes the default port after a name service's name.
fn authority(location: &Location, access: &Access) -> String {
    let written = &location.authority;
    let (host, port) = written.rsplit_once(':').filter(|_| !written.ends_with(']')).unwrap_or((written, DEFAULT_PORT));
    let is_name_service = access.properties.contains_key(&format!("dfs.ha.namenodes.{host}"));
    if is_name_service || host.is_empty() || location.scheme != "hdfs" {
        host.to_owned()
    } else {
        format!("{host}:{port}")
    }
}

pub(crate) fn properties(location: &Location, access: &Access) -> BTreeMap<String, String> {
    let mut properties = access.properties.clone();
    // A name service is given minutes to fail over. A lone name node has no standby to wait for.
    if authority(location, access).contains(':') {
        properties.entry("dfs.client.failover.max.attempts".to_owned()).or_insert_with(|| "3".to_owned());
    }
    properties
}

impl FileSystem for Hdfs {
    fn status(&self, path: &str) -> io::Result<Status> {
        self.0.get_file_info(path).map(|status| describe(&status)).map_err(plain)
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        Ok(self.entries(path)?.into_iter().map(|(name, _)| name).collect())
    }

    fn entries(&self, path: &str) -> io::Result<Vec<(String, Status)>> {
        let named = |status: FileStatus| Some((status.path.rsplit('/').next()?.to_owned(), describe(&status)));
        Ok(self.0.list_status(path, false).map_err(plain)?.into_iter().filter_map(named).collect())
    }

    fn open(&self, path: &str) -> io::Result<Download> {
        let file = self.0.read(path).map_err(plain)?;
        Ok(Download::Remote(Box::new(Reader { file, position: 0, stream: None, unread: Bytes::new() })))
    }

    fn create(&self, path: &str, mode: u32) -> io::Result<Box<dyn Upload>> {
        let options = WriteOptions::default().permission(mode).overwrite(true).create_parent(false);
        let writer = self.0.create(path, options).map_err(plain)?;
        self.0.set_permission(path, mode).map_err(plain)?;
        Ok(Box::new(BufWriter::with_capacity(WRITE_BUFFER_BYTES, writer)))
    }

    fn create_folder(&self, path: &str, mode: u32) -> io::Result<()> {
        match self.status(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            status => return status.map(drop),
        }
        // The mode given here is also that of the parents, and passes through the umask.
        self.0.mkdirs(path, mode & 0o775, true).map_err(plain)?;
        self.0.set_permission(path, mode).map_err(plain)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to, true).map_err(plain)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.0.delete(path, true).map(drop).map_err(plain)
    }

    fn remove_beneath(&self, root: &str, way: &[&str]) -> io::Result<()> {
        self.0.delete(&format!("{}/{}", root.trim_end_matches('/'), way.join("/")), false).map(drop).map_err(plain)
    }
}

fn describe(status: &FileStatus) -> Status {
    Status {
        is_folder: status.isdir,
        length: status.length as u64,
        modified_ms: status.modification_time.cast_signed(),
        mode: u32::from(status.permission) & 0o7777,
    }
}

impl Upload for BufWriter<FileWriter> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.into_inner()?.close().map_err(plain)
    }
}

/// Keeps one stream open from read to read: the client's own reader asks a data node anew for each.
struct Reader {
    file: FileReader,
    position: usize,
    stream: Option<FileReadStream>,
    unread: Bytes,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.file.file_length().saturating_sub(self.position);
        while self.unread.is_empty() && left > 0 {
            let stream = self.stream.get_or_insert_with(|| self.file.read_range_stream(self.position, left));
            self.unread = stream.next().ok_or(ErrorKind::UnexpectedEof)?.map_err(plain)?;
        }
        let count = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..count]);
        self.position += count;
        Ok(count)
    }
}

impl Seek for Reader {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => (self.file.file_length() as u64).checked_add_signed(distance),
            SeekFrom::Current(distance) => (self.position as u64).checked_add_signed(distance),
        };
        let position = position.and_then(|position| usize::try_from(position).ok()).ok_or(ErrorKind::InvalidInput)?;
        if position != self.position {
            (self.position, self.stream, self.unread) = (position, None, Bytes::new());
        }
        Ok(position as u64)
    }
}

/// A name node's errors end in a Java stack trace, which tells a user nothing.
pub(crate) fn plain(error: HdfsError) -> io::Error {
    let kind = match error {
        HdfsError::FileNotFound(_) => return io::Error::new(ErrorKind::NotFound, "no such file or folder"),
        HdfsError::PermissionDenied(_) => ErrorKind::PermissionDenied,
        _ => ErrorKind::Other,
    };
    io::Error::new(kind, error.to_string().lines().next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_configuration_and_not_the_port_tells_a_name_service_from_a_host() {
        let access =
            Access { properties: [("dfs.ha.namenodes.pair".into(), "a,b".into())].into(), ..Access::default() };
        for (written, expected) in [
            ("hdfs://pair/x", "hdfs://pair"),
            ("hdfs://pair:8020/x", "hdfs://pair"),
            ("hdfs://host/x", "hdfs://host:8020"),
            ("hdfs://host:9000/x", "hdfs://host:9000"),
            ("hdfs://[::1]/x", "hdfs://[::1]:8020"),
            ("viewfs://table/x", "viewfs://table"),
        ] {
            assert_eq!(url(&Location::parse(written, ""), &access), expected);
        }
    }
}
