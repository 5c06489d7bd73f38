//! YARN's registry names: `INSTANCE.SERVICE.USER.DOMAIN` for a placed instance, and `COMPONENT.SERVICE.USER.DOMAIN`
//! for all that are ready. The server answers for that domain alone, and never forwards.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use heddle_gate::{BindError, Gate};
use heddle_model::service::{ServiceKey, registry_user, split_instance_name};
use heddle_model::settings::Settings;
use simple_dns::rdata::{A, AAAA, RData};
use simple_dns::{CLASS, OPCODE, Packet, PacketFlag, RCODE, ResourceRecord};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::lock;

const PORT_KEY: &str = "hadoop.registry.dns.bind-port";
/// The size that every resolver accepts over UDP. A longer answer tells it to use TCP.
const LARGEST_DATAGRAM: usize = 512;
const MOST_ANSWERS: usize = 2000;
/// The bytes of an A record whose name is compressed.
const SMALLEST_ANSWER: usize = 16;
const MOST_CONNECTIONS: usize = 256;
const LONGEST_CONNECTION: Duration = Duration::from_secs(10);

/// A component's placed instances.
#[derive(Default)]
struct Members {
    /// Each with whether it is ready.
    by_ordinal: BTreeMap<u32, (IpAddr, bool)>,
    /// How many are ready at each address.
    ready: BTreeMap<IpAddr, u32>,
}

impl Members {
    fn set(&mut self, ordinal: u32, location: Option<(IpAddr, bool)>) {
        if let Some((address, true)) = self.by_ordinal.remove(&ordinal) {
            let others = self.ready.remove(&address).filter(|&count| count > 1);
            self.ready.extend(others.map(|count| (address, count - 1)));
        }
        if let Some((address, true)) = location {
            *self.ready.entry(address).or_default() += 1;
        }
        self.by_ordinal.extend(location.map(|location| (ordinal, location)));
    }
}

pub(super) struct Names {
    /// In lower case, with a leading dot unless it is empty.
    suffix: String,
    time_to_live: u32,
    /// By `COMPONENT.SERVICE.USER`.
    components: Mutex<BTreeMap<String, Members>>,
}

impl Names {
    fn new(domain: &str, time_to_live: Duration) -> Self {
        let domain = domain.trim_matches('.').to_ascii_lowercase();
        let suffix = if domain.is_empty() { domain } else { format!(".{domain}") };
        Self {
            suffix,
            time_to_live: time_to_live.as_secs().try_into().unwrap_or(u32::MAX),
            components: Mutex::default(),
        }
    }

    pub(super) fn set(&self, service: &ServiceKey, component: &str, ordinal: u32, location: Option<(IpAddr, bool)>) {
        let name = format!("{component}.{}.{}", service.name, registry_user(&service.user));
        let mut components = lock(&self.components);
        let members = components.entry(name.clone()).or_default();
        members.set(ordinal, location);
        if members.by_ordinal.is_empty() {
            components.remove(&name);
        }
    }

    /// At most `most` of each version of IP.
    fn addresses(&self, name: &str, most: usize) -> Result<Vec<IpAddr>, RCODE> {
        let name = name.to_ascii_lowercase();
        let name = name.strip_suffix(&self.suffix).ok_or(RCODE::Refused)?;
        let (label, zone) = name.split_once('.').ok_or(RCODE::NameError)?;
        let components = lock(&self.components);
        let instance = split_instance_name(label)
            .and_then(|(component, ordinal)| components.get(&format!("{component}.{zone}"))?.by_ordinal.get(&ordinal));
        if let Some(&(address, _)) = instance {
            return Ok(vec![address]);
        }
        let (ready, first_of_six) = (&components.get(name).ok_or(RCODE::NameError)?.ready, IpAddr::from([0u8; 16]));
        let of_both = ready.range(..first_of_six).take(most).chain(ready.range(first_of_six..).take(most));
        Ok(of_both.map(|(&address, _)| address).collect())
    }

    /// `None` for anything that is not a query.
    fn answer(&self, query: &[u8], largest: usize) -> Option<Vec<u8>> {
        let query = Packet::parse(query).ok().filter(|packet| !packet.has_flags(PacketFlag::RESPONSE))?;
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::AUTHORITATIVE_ANSWER);
        if query.has_flags(PacketFlag::RECURSION_DESIRED) {
            reply.set_flags(PacketFlag::RECURSION_DESIRED);
        }
        match (query.opcode(), &query.questions[..]) {
            (OPCODE::StandardQuery, [question]) => {
                reply.questions.push(question.clone());
                // More than would fit show as well as all of them that the answer is too long.
                let most = MOST_ANSWERS.min(largest / SMALLEST_ANSWER);
                let addresses = self.addresses(&question.qname.to_string(), most).unwrap_or_else(|code| {
                    *reply.rcode_mut() = code;
                    Vec::new()
                });
                let records = addresses.into_iter().map(|address| {
                    let data = match address {
                        IpAddr::V4(address) => RData::A(A { address: address.into() }),
                        IpAddr::V6(address) => RData::AAAA(AAAA { address: address.into() }),
                    };
                    ResourceRecord::new(question.qname.clone(), CLASS::IN, self.time_to_live, data)
                });
                reply.answers.extend(records.filter(|record| record.match_qtype(question.qtype)));
            }
            (OPCODE::StandardQuery, _) => *reply.rcode_mut() = RCODE::FormatError,
            _ => *reply.rcode_mut() = RCODE::NotImplemented,
        }
        let whole = reply.build_bytes_vec_compressed().ok().filter(|bytes| bytes.len() <= largest);
        whole.or_else(|| {
            reply.answers.clear();
            reply.set_flags(PacketFlag::TRUNCATION);
            reply.build_bytes_vec_compressed().ok()
        })
    }
}

/// Answers on UDP and TCP until `stop`, to this machine and the trusted networks.
pub(super) async fn serve(gate: &Gate, settings: &Settings, stop: &CancellationToken) -> Result<Arc<Names>, BindError> {
    let dns = &settings.manager.dns;
    let listener = gate.bind(PORT_KEY, &dns.bind_address, dns.port)?;
    let address = listener.local_addr().expect("a listener has an address");
    let socket = UdpSocket::bind(address).await.map_err(|source| BindError::Other {
        key: PORT_KEY.to_owned(),
        address,
        source,
    })?;
    let names = Arc::new(Names::new(&dns.domain, dns.time_to_live));
    let networks = settings.access.trusted_networks.clone();
    let is_trusted = move |peer: IpAddr| {
        let peer = peer.to_canonical();
        peer.is_loopback() || networks.iter().any(|network| network.contains(&peer))
    };
    tokio::spawn(stop.clone().run_until_cancelled_owned(serve_datagrams(socket, names.clone(), is_trusted.clone())));
    tokio::spawn(stop.clone().run_until_cancelled_owned(serve_connections(listener, names.clone(), is_trusted)));
    Ok(names)
}

async fn serve_datagrams(socket: UdpSocket, names: Arc<Names>, is_trusted: impl Fn(IpAddr) -> bool) {
    let mut buffer = vec![0; 4096];
    loop {
        if let Ok((length, peer)) = socket.recv_from(&mut buffer).await
            && is_trusted(peer.ip())
            && let Some(reply) = names.answer(&buffer[..length], LARGEST_DATAGRAM)
        {
            socket.send_to(&reply, peer).await.ok();
        }
    }
}

async fn serve_connections(listener: TcpListener, names: Arc<Names>, is_trusted: impl Fn(IpAddr) -> bool) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, peer)) if is_trusted(peer.ip()) => {
                let talk = tokio::time::timeout(LONGEST_CONNECTION, converse(stream, names.clone()));
                tokio::spawn(async move { (talk.await.ok(), drop(place)) });
            }
            Ok(_) => {}
            // Out of descriptors, most likely, which trying again at once would not cure.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn converse(mut stream: TcpStream, names: Arc<Names>) -> io::Result<()> {
    loop {
        let mut query = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut query).await?;
        let reply = names.answer(&query, u16::MAX.into()).ok_or(io::ErrorKind::InvalidData)?;
        stream.write_all(&[&(reply.len() as u16).to_be_bytes(), &reply[..]].concat()).await?;
    }
}

#[cfg(test)]
mod tests {
    use simple_dns::{Name, Question, TYPE};

    use super::*;

    fn ask(names: &Names, name: &str) -> (RCODE, usize, bool) {
        let mut query = Packet::new_query(7);
        query.questions.push(Question::new(Name::new(name).unwrap(), TYPE::A.into(), CLASS::IN.into(), false));
        let reply = names.answer(&query.build_bytes_vec().unwrap(), LARGEST_DATAGRAM).unwrap();
        let reply = Packet::parse(&reply).unwrap();
        (reply.rcode(), reply.answers.len(), reply.has_flags(PacketFlag::TRUNCATION))
    }

    #[test]
    fn an_instance_is_named_when_placed_and_a_component_lists_those_that_are_ready() {
        let names = Names::new("Example.test.", Duration::from_secs(1));
        let key = ServiceKey { user: "Ada_L".into(), name: "shop".into() };
        let place = |ordinal: u8, is_ready| {
            names.set(&key, "web", ordinal.into(), Some(([10, 0, 0, ordinal].into(), is_ready)))
        };
        place(0, false);
        place(1, true);
        assert_eq!(ask(&names, "WEB-0.shop.ada-l.example.test"), (RCODE::NoError, 1, false));
        assert_eq!(ask(&names, "web.shop.ada-l.example.test"), (RCODE::NoError, 1, false));
        assert_eq!(ask(&names, "web-2.shop.ada-l.example.test"), (RCODE::NameError, 0, false));
        assert_eq!(ask(&names, "elsewhere.test"), (RCODE::Refused, 0, false));
        (0..100).for_each(|ordinal| place(ordinal, true));
        assert_eq!(ask(&names, "web.shop.ada-l.example.test"), (RCODE::NoError, 0, true));
        (0..100).for_each(|ordinal| names.set(&key, "web", ordinal, Some(([10, 0, 0, 1].into(), ordinal < 2))));
        names.set(&key, "web", 0, None);
        assert_eq!(ask(&names, "web.shop.ada-l.example.test"), (RCODE::NoError, 1, false));
        names.set(&key, "web", 1, None);
        assert_eq!(ask(&names, "web.shop.ada-l.example.test"), (RCODE::NoError, 0, false));
        assert_eq!(names.answer(b"junk", LARGEST_DATAGRAM), None);
    }
}
