//! Waking those who follow a log when something in its folder is written.

use std::path::Path;
use std::time::Duration;

pub use self::notices::Changes;

/// How often a folder is looked at where the kernel cannot tell of changes.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// One follower's interest in one folder.
pub struct Subscription(Option<notices::Watch>);

impl Changes {
    pub fn subscribe(&self, folder: &Path) -> Subscription {
        Subscription(self.watch(folder).inspect_err(|error| tracing::debug!("a log must be polled: {error}")).ok())
    }
}

impl Subscription {
    /// Returns once the folder may have changed since the last return.
    pub async fn changed(&mut self) {
        match &mut self.0 {
            Some(watch) => watch.changed().await,
            None => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
}

/// All followers share one inotify instance: an account may have few, and closing one takes milliseconds.
#[cfg(target_os = "linux")]
mod notices {
    use std::collections::HashMap;
    use std::io;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::path::Path;
    use std::sync::{Arc, OnceLock};

    use parking_lot::Mutex;
    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use tokio::io::unix::AsyncFd;
    use tokio::sync::watch;
    use tokio_util::task::AbortOnDropHandle;

    #[derive(Default)]
    pub struct Changes(OnceLock<Result<Started, io::ErrorKind>>);

    /// The instance, and the task that reads it.
    type Started = (Arc<Instance>, AbortOnDropHandle<()>);

    struct Instance {
        descriptor: AsyncFd<OwnedFd>,
        folders: Mutex<HashMap<i32, watch::Sender<()>>>,
    }

    pub struct Watch {
        instance: Arc<Instance>,
        number: i32,
        /// Taken only to drop it under the lock.
        receiver: Option<watch::Receiver<()>>,
    }

    impl Changes {
        pub(super) fn watch(&self, folder: &Path) -> io::Result<Watch> {
            let (instance, _) =
                self.0.get_or_init(|| start().map_err(|error| error.kind())).as_ref().map_err(|kind| *kind)?;
            let events = WatchFlags::MODIFY | WatchFlags::CREATE | WatchFlags::MOVED_TO;
            let mut folders = instance.folders.lock();
            let number = inotify::add_watch(
                &instance.descriptor,
                folder,
                events | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW,
            )?;
            let receiver = Some(folders.entry(number).or_default().subscribe());
            Ok(Watch { instance: Arc::clone(instance), number, receiver })
        }
    }

    fn start() -> io::Result<Started> {
        let descriptor = crate::readiness::when_readable(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?)?;
        let instance = Arc::new(Instance { descriptor, folders: Mutex::default() });
        Ok((Arc::clone(&instance), AbortOnDropHandle::new(tokio::spawn(instance.relay()))))
    }

    impl Instance {
        async fn relay(self: Arc<Self>) {
            let mut buffer = vec![MaybeUninit::uninit(); 16 << 10];
            while let Ok(mut readiness) = self.descriptor.readable().await {
                let mut reader = inotify::Reader::new(&self.descriptor, &mut buffer);
                loop {
                    match reader.next() {
                        Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                            self.folders.lock().values().for_each(|sender| sender.send_replace(()));
                        }
                        Ok(event) => self.folders.lock().get(&event.wd()).map_or((), |sender| sender.send_replace(())),
                        Err(_) => break readiness.clear_ready(),
                    }
                    // A log that is written without pause must not keep this thread to itself.
                    if reader.is_buffer_empty() {
                        break;
                    }
                }
                tokio::task::yield_now().await;
            }
        }
    }

    impl Watch {
        pub async fn changed(&mut self) {
            if let Some(receiver) = &mut self.receiver {
                receiver.changed().await.ok();
            }
        }
    }

    impl Drop for Watch {
        fn drop(&mut self) {
            let mut folders = self.instance.folders.lock();
            self.receiver = None;
            if folders.get(&self.number).is_some_and(watch::Sender::is_closed) {
                folders.remove(&self.number);
                // The kernel has removed it already if the folder is gone.
                inotify::remove_watch(&self.instance.descriptor, self.number).ok();
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod notices {
    #[derive(Default)]
    pub struct Changes;

    pub enum Watch {}

    impl Changes {
        pub(super) fn watch(&self, _: &std::path::Path) -> std::io::Result<Watch> {
            Err(std::io::ErrorKind::Unsupported.into())
        }
    }

    impl Watch {
        pub async fn changed(&mut self) {
            match *self {}
        }
    }
}
