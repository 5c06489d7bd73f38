//! Other systems: ask `lsof`, which macOS ships. Without privileges it sees only the daemon's own account's
//! processes, so it can miss an owner but cannot name a wrong one.

use std::net::SocketAddr;

use nix::unistd::Uid;

/// The owner of the open socket at `from` that is connected to `to`.
#[cfg(not(target_os = "linux"))]
pub(super) async fn owner(from: SocketAddr, to: SocketAddr) -> std::io::Result<Option<Uid>> {
    if !from.ip().is_loopback() && from.ip() != to.ip() {
        return Ok(None);
    }
    let selection = format!("-iTCP:{}", from.port());
    let output = tokio::process::Command::new("/usr/sbin/lsof").args(["-nPw", "-Fun", &selection]).output().await?;
    Ok(owner_in(&String::from_utf8_lossy(&output.stdout), from, to))
}

/// Reads `lsof -F` output: `p` opens a process, `u` is its account, and `n` names one of its sockets.
fn owner_in(listing: &str, from: SocketAddr, to: SocketAddr) -> Option<Uid> {
    let wanted = format!("{from}->{to}");
    let mut account = None;
    for line in listing.lines() {
        match line.split_at_checked(1) {
            Some(("p", _)) => account = None,
            Some(("u", number)) => account = number.parse().ok().map(Uid::from_raw),
            Some(("n", name)) if name == wanted => return account,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_callers_end_is_told_from_the_daemons() {
        let listing = "p7\nu0\nf9\nn127.0.0.1:8088->127.0.0.1:50123\np8\nu501\nf3\nn127.0.0.1:50123->127.0.0.1:8088\n";
        let end = |port| SocketAddr::from(([127, 0, 0, 1], port));
        assert_eq!(owner_in(listing, end(50123), end(8088)), Some(Uid::from_raw(501)));
        assert_eq!(owner_in(listing, end(5012), end(8088)), None);
    }
}
