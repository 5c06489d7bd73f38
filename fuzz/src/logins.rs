//! SASL's messages and layers, principals' names, tokens and credentials.

use bytes::Bytes;
use heddle_kerberos::NameRules;
use heddle_model::settings::{Protection, Protections};
use heddle_model::{ApplicationId, NodeId, Refusal, Secret, Timestamp};
use heddle_wire::messages::Token;
use heddle_wire::sasl::digest::{Answer, Challenge};
use heddle_wire::sasl::token_method;
use heddle_wire::token::{self, ClusterSecret, Credentials, Issuer, Key, ManagerKeys, Password};

use crate::{Target, part, parts};

const NONCE: &str = "NONCE";

pub(crate) const SASL: Target = Target {
    name: "sasl",
    run: |input| parts(input).take(8).filter(|(kind, content)| sasl_part(*kind, content).is_none()).count() == 0,
    seeds: || {
        let challenge = format!(r#"realm="default",nonce="{NONCE}",qop="auth,auth-conf",charset=utf-8,cipher="3des""#);
        let answer =
            format!(r#"username="aWQ=",nonce="{NONCE}",nc=00000001,cnonce="x",digest-uri="/default",response=1f"#);
        let rules = "nn/host@CORP\nRULE:[2:$1@$0](nn@.*)s/.*/hdfs/g/L\nRULE:[1:$1](a.*)s/(a)/$1b/\nDEFAULT";
        let kinds = [&*challenge, &answer, "signed", "encrypted", rules];
        (0..).zip(kinds).map(|(kind, content)| part(kind, content.as_bytes())).collect()
    },
};

pub(crate) const TOKENS: Target = Target { name: "tokens", run: read_as_every_token, seeds: token_seeds };

fn sign(identifier: &[u8]) -> Result<((), Password), Refusal> {
    Ok(((), Key::new(1, b"key").sign(identifier)))
}

fn signed(identifier: &[u8]) -> Token {
    let password = Bytes::copy_from_slice(Key::new(1, b"key").sign(identifier).as_bytes());
    Token { identifier: Bytes::copy_from_slice(identifier), password, ..Token::default() }
}

fn sasl_part(kind: u8, content: &[u8]) -> Option<()> {
    match kind % 5 {
        0 => {
            let offer = token_method(Some(Bytes::copy_from_slice(content)));
            assert!(Answer::new(&offer, &signed(b"id"), Protections::ALL).ok()?.check_proof(content).is_err());
        }
        1 => {
            // With the right nonce it gets as far as the password, which it cannot know.
            let challenge = Challenge::new(Protections::ALL);
            let offered = String::from_utf8_lossy(&challenge.to_bytes()).into_owned();
            let answer = String::from_utf8_lossy(content).replace(NONCE, offered.split('"').nth(3)?);
            assert!(challenge.verify(answer.as_bytes(), sign).is_err());
        }
        2 => through_layer(Protection::Integrity, content),
        3 => through_layer(Protection::Privacy, content),
        _ => {
            let (name, rules) = str::from_utf8(content).ok()?.split_once('\n')?;
            NameRules::parse(rules, kind >= 128).ok()?.user(name, "CORP").ok()?;
        }
    }
    Some(())
}

/// What one side wraps the other unwraps, and nothing else.
fn through_layer(level: Protection, content: &[u8]) {
    let challenge = Challenge::new(level.into());
    let answer =
        Answer::new(&token_method(Some(challenge.to_bytes())), &signed(b"id"), level.into()).expect("an answer");
    let ((), proof, server) = challenge.verify(&answer.to_bytes(), sign).expect("the password is right");
    let (client, server) = answer.check_proof(&proof).expect("the proof is right").zip(server).expect("layers");
    let (mut client, mut server) = (client.lock().expect("a layer"), server.lock().expect("a layer"));
    assert!(
        content.is_empty()
            || server.unwrap(&client.wrap(content).expect("it wraps")).is_ok_and(|plain| plain == content)
    );
    assert!(client.unwrap(content).is_err());
}

fn read_as_every_token(input: &[u8]) -> bool {
    let bytes = Bytes::copy_from_slice(input);
    let credentials = Credentials::read(&Secret(bytes.clone()));
    if let Ok(credentials) = &credentials {
        assert_eq!(Credentials::read(&credentials.write()).expect("it reads back").write(), credentials.write());
    }
    let keys = ManagerKeys::generate();
    assert!(keys.container.verify_container_token(&signed(input), Timestamp(0)).is_err());
    let readings = [
        credentials.is_ok(),
        keys.master.read_master_token(input).is_ok(),
        token::NodeIdentity::read(input).is_ok(),
        token::claimed_container(&signed(input)).is_ok(),
        token::read_writable_token(input).is_some(),
        token::read_delegation(input).is_ok(),
        token::read_hdfs_delegation(&bytes).is_some(),
        Token::from_text(input).is_ok(),
        ClusterSecret::new(b"secret").read_token(input).is_ok(),
    ];
    readings.contains(&true)
}

fn token_seeds() -> Vec<Vec<u8>> {
    let issuer = Issuer { keys: ManagerKeys::generate(), manager_id: 1, container_token_lifetime: Default::default() };
    let attempt = ApplicationId { cluster_timestamp: 17, sequence: 1 }.attempt(1);
    let node_token = issuer.node_token(attempt, &NodeId::new("host", 1), "ada");
    vec![
        issuer.master_credentials(attempt, &Secret::default()).expect("credentials").0.to_vec(),
        node_token.identifier.to_vec(),
        node_token.to_text().into_bytes(),
        b"\x02id\x06secret\x04kind\x00".to_vec(),
        b"\x00\x03ada\x04yarn\x00\x8a\x01\x00\x00\x00\x00\x00\x8a\x01\x00\x00\x00\x00\x01\x07\x02".to_vec(),
    ]
}
