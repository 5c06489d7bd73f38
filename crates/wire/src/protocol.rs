//! Each protocol's methods. Every module here has the same four parts:
//!
//! - `NAME`, the protocol's name on the wire;
//! - a function for each method, which calls it on a [`Connection`](crate::rpc::Connection);
//! - `Handler`, which a server implements; a method that it leaves out answers "not supported";
//! - `dispatch`, which a [`Service`](crate::rpc::Service) calls to reach its `Handler`.

macro_rules! protocol {
    ($($function:ident = $method:literal($request:ident) -> $response:ident as $answer:ty;)+) => {
        use heddle_model::{Refusal, RefusalKind};

        use crate::messages;
        use crate::rpc::{Call, Connection, Reply, RpcError, Service};

        pub trait Handler: Service {
            $(fn $function(
                &self,
                _session: &Self::Session,
                _request: messages::$request,
            ) -> impl Future<Output = Result<$answer, Refusal>> + Send {
                async { Err(RefusalKind::Unsupported.because(concat!($method, " is not supported by Heddle"))) }
            })+
        }

        pub async fn dispatch<H: Handler>(handler: &H, session: &H::Session, mut call: Call) -> Reply {
            if !call.is_for(NAME) {
                return Reply::no_such_protocol(&call, NAME);
            }
            $(if call.is_method($method) {
                return match call.take_argument() {
                    Ok(request) => Reply::of(handler.$function(session, request).await),
                    Err(refusal) => refusal.into(),
                };
            })+
            Reply::no_such_method(&call)
        }

        $(pub async fn $function(
            connection: &Connection,
            request: &messages::$request,
        ) -> Result<messages::$response, RpcError> {
            connection.call(NAME, $method, request).await
        })+
    };
}

/// Submits and inspects applications.
pub mod client {
    pub const NAME: &str = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB";
    include!(concat!(env!("OUT_DIR"), "/Client.rs"));
}

/// Between an application's master and the manager.
pub mod master {
    pub const NAME: &str = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB";
    include!(concat!(env!("OUT_DIR"), "/Master.rs"));
}

/// Starts and stops containers on a node.
pub mod containers {
    pub const NAME: &str = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB";
    include!(concat!(env!("OUT_DIR"), "/Containers.rs"));
}

/// Between a node and the manager.
pub mod tracker {
    pub const NAME: &str = "org.apache.hadoop.yarn.server.api.ResourceTrackerPB";
    include!(concat!(env!("OUT_DIR"), "/Tracker.rs"));
}

/// Heddle's own, on a tracker connection. Call it through `Connection::without_timeout`.
pub mod tracker_extension {
    pub const NAME: &str = "heddle.TrackerExtension";
    include!(concat!(env!("OUT_DIR"), "/TrackerExtension.rs"));
}

/// Behind Hadoop's `rmadmin`.
pub mod admin {
    pub const NAME: &str = "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB";
    include!(concat!(env!("OUT_DIR"), "/Admin.rs"));
}

/// Behind `rmadmin -getServiceState`, on the same port as [`admin`].
pub mod availability {
    pub const NAME: &str = "org.apache.hadoop.ha.HAServiceProtocol";
    include!(concat!(env!("OUT_DIR"), "/Availability.rs"));
}
