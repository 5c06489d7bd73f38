//! A reducer's socket, with or without TLS. The `try_` calls never wait, so a blocking thread can make them.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::net::Shutdown;
use rustls::{ServerConfig, ServerConnection};
use tokio::net::TcpStream;

/// As much as TLS takes at once.
const COPIED_BYTES: usize = 60 * 1024;

pub struct Socket {
    stream: TcpStream,
    tls: Option<Mutex<ServerConnection>>,
}

/// The stream, as TLS wants it.
struct Raw<'a>(&'a TcpStream);

impl Socket {
    pub fn new(stream: TcpStream, tls: Option<Arc<ServerConfig>>) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let tls = tls.map(ServerConnection::new).transpose().map_err(io::Error::other)?;
        Ok(Self { stream, tls: tls.map(Mutex::new) })
    }

    /// `None` once the peer has gone, or has failed at TLS.
    pub async fn read(&self, bytes: &mut [u8]) -> Option<usize> {
        loop {
            match self.try_read(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    // A handshake has answers to send before more comes.
                    self.flush().await.ok()?;
                    self.stream.readable().await.ok()?;
                }
                Err(error) => {
                    tracing::debug!("shuffle: {error}");
                    // TLS has queued an alert with the cause.
                    self.try_flush().ok();
                    return None;
                }
                Ok(length) => return Some(length).filter(|&length| length > 0),
            }
        }
    }

    pub async fn writable(&self) -> io::Result<()> {
        self.stream.writable().await
    }

    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.when_writable(|| self.try_write(bytes)).await?..];
        }
        self.flush().await
    }

    /// Tells the peer that nothing more will come.
    pub async fn finish(&self) -> io::Result<()> {
        self.tls.iter().for_each(|tls| tls.lock().send_close_notify());
        self.flush().await?;
        Ok(rustix::net::shutdown(&self.stream, Shutdown::Write)?)
    }

    /// What it takes may not leave before [`try_flush`](Self::try_flush).
    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        let Some(tls) = &self.tls else { return self.stream.try_write(bytes) };
        self.try_flush()?;
        tls.lock().writer().write(bytes)
    }

    /// Writes the start of a range of `file`, without a copy where it can.
    pub fn try_write_file(&self, file: &File, range: &Range<u64>) -> io::Result<usize> {
        let length = (range.end - range.start).min(1 << 30) as usize;
        #[cfg(target_os = "linux")]
        if self.tls.is_none() {
            let mut offset = range.start;
            let send = || Ok(rustix::fs::sendfile(&self.stream, file, Some(&mut offset), length)?);
            return self.stream.try_io(tokio::io::Interest::WRITABLE, send);
        }
        self.try_flush()?;
        let mut bytes = vec![0; length.min(COPIED_BYTES)];
        let read = file.read_at(&mut bytes, range.start)?;
        self.try_write(&bytes[..read])
    }

    pub fn try_flush(&self) -> io::Result<()> {
        let Some(mut tls) = self.tls.as_ref().map(Mutex::lock) else { return Ok(()) };
        while tls.wants_write() {
            tls.write_tls(&mut Raw(&self.stream))?;
        }
        Ok(())
    }

    fn try_read(&self, bytes: &mut [u8]) -> io::Result<usize> {
        let Some(mut tls) = self.tls.as_ref().map(Mutex::lock) else { return self.stream.try_read(bytes) };
        loop {
            match tls.reader().read(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            tls.read_tls(&mut Raw(&self.stream))?;
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }

    async fn flush(&self) -> io::Result<()> {
        self.when_writable(|| self.try_flush()).await
    }

    async fn when_writable<T>(&self, attempt: impl Fn() -> io::Result<T>) -> io::Result<T> {
        loop {
            match attempt() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.writable().await?,
                outcome => return outcome,
            }
        }
    }
}

impl Read for Raw<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.try_read(bytes)
    }
}

impl Write for Raw<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_write(bytes)
    }

    fn write_vectored(&mut self, pieces: &[io::IoSlice<'_>]) -> io::Result<usize> {
        self.0.try_write_vectored(pieces)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
