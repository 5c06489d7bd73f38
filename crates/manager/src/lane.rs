//! Threads that serve nodes and masters.
//!
//! Clients' calls are decoded and answered elsewhere. They are few, as all take turns at the core, and a call costs less on
//! a thread that has served the one before.

use std::io;

use tokio::net::TcpListener;
use tokio::runtime::{Builder, Handle, Runtime};

/// With more, they would only wait for each other.
const MOST_THREADS: usize = 4;

/// Dropping it ends what runs on it.
pub(crate) struct Lane(Option<Runtime>);

impl Lane {
    pub(crate) fn start() -> io::Result<Self> {
        let threads = std::thread::available_parallelism().map_or(1, |processors| processors.get() / 2);
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(threads.clamp(1, MOST_THREADS)).thread_name("heddle-lane").enable_all();
        Ok(Self(Some(builder.build()?)))
    }

    pub(crate) fn handle(&self) -> Handle {
        self.0.as_ref().expect("it is there until the drop").handle().clone()
    }

    /// The tasks that `serve` starts run here.
    pub(crate) fn serve<T>(
        &self,
        listener: TcpListener,
        serve: impl FnOnce(TcpListener) -> io::Result<T>,
    ) -> io::Result<T> {
        let listener = listener.into_std()?;
        let _inside = self.0.as_ref().map(Runtime::enter);
        serve(TcpListener::from_std(listener)?)
    }
}

impl Drop for Lane {
    /// A runtime's own drop blocks, which a task may not.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
