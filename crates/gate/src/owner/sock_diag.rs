//! Linux: one hash lookup in the kernel's socket table, through netlink. The layouts are those of
//! `linux/netlink.h` and `linux/inet_diag.h`.

use std::io;
use std::net::{IpAddr, SocketAddr};

use nix::unistd::Uid;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLMSG_ERROR: u16 = 2;
const NLM_F_REQUEST: u16 = 1;
const IPPROTO_TCP: u8 = 6;
const TCP_LISTEN: u8 = 10;

const HEADER_BYTES: usize = 16;
const REQUEST_BYTES: usize = HEADER_BYTES + 56;
const STATE_OFFSET: usize = HEADER_BYTES + 1;
const UID_OFFSET: usize = HEADER_BYTES + 64;
const INODE_OFFSET: usize = HEADER_BYTES + 68;

/// The owner of the open socket at `from` that is connected to `to`.
pub(super) fn owner(from: SocketAddr, to: SocketAddr) -> io::Result<Option<Uid>> {
    let socket = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )?;
    rustix::net::send(&socket, &request(from, to), SendFlags::empty())?;
    // The kernel answers within `send`, so this never has to wait.
    let mut reply = [0; 512];
    let (length, _) = rustix::net::recv(&socket, &mut reply, RecvFlags::DONTWAIT)?;
    read_reply(&reply[..length])
}

fn request(from: SocketAddr, to: SocketAddr) -> Vec<u8> {
    let family = if from.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let mut message = Vec::with_capacity(REQUEST_BYTES);
    message.extend((REQUEST_BYTES as u32).to_ne_bytes());
    message.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    message.extend(NLM_F_REQUEST.to_ne_bytes());
    message.extend([0; 8]); // sequence number and port id
    message.extend([family.as_raw() as u8, IPPROTO_TCP, 0, 0]);
    message.extend(u32::MAX.to_ne_bytes()); // every state
    message.extend(from.port().to_be_bytes());
    message.extend(to.port().to_be_bytes());
    for end in [from, to] {
        match end.ip() {
            IpAddr::V4(address) => message.extend(address.octets().into_iter().chain([0; 12])),
            IpAddr::V6(address) => message.extend(address.octets()),
        }
    }
    message.extend([0; 4]); // any interface
    message.extend([0xff; 8]); // no cookie
    message
}

fn read_reply(reply: &[u8]) -> io::Result<Option<Uid>> {
    if u16::from_ne_bytes(field(reply, 4)?) == NLMSG_ERROR {
        let error = io::Error::from_raw_os_error(-i32::from_ne_bytes(field(reply, HEADER_BYTES)?));
        return if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) };
    }
    // With no such connection the kernel falls back to a listener on the caller's port number, and it reports a
    // socket that was already closed as root's, with no inode. Neither says who is calling.
    let is_open = field(reply, STATE_OFFSET)? != [TCP_LISTEN] && field(reply, INODE_OFFSET)? != [0; 4];
    Ok(is_open.then_some(Uid::from_raw(u32::from_ne_bytes(field(reply, UID_OFFSET)?))))
}

fn field<const N: usize>(reply: &[u8], offset: usize) -> io::Result<[u8; N]> {
    let bytes = reply.get(offset..).and_then(<[u8]>::first_chunk);
    bytes.copied().ok_or_else(|| io::Error::other("the kernel's sock_diag reply is too short"))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn an_open_socket_has_an_owner_and_a_closed_one_has_none() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let client = TcpStream::connect(server).unwrap();
        let (_accepted, from) = listener.accept().unwrap();
        assert_eq!(owner(from, server).unwrap(), Some(Uid::effective()));
        drop(client);
        assert_eq!(owner(from, server).unwrap(), None);
    }

    #[test]
    fn a_listener_on_the_callers_port_number_is_not_the_caller() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        assert_eq!(owner(listener.local_addr().unwrap(), "127.0.0.1:9".parse().unwrap()).unwrap(), None);
    }
}
