//! A reducer's request: `GET /mapOutput?job=J&reduce=N&map=A,B`, signed with the job's key.

use axum::http::StatusCode;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use heddle_model::ApplicationId;
use heddle_wire::token::Key;

/// Hadoop's own server takes request lines of 4 KB.
pub const LONGEST_HEAD: usize = 64 * 1024;
const MOST_HEADERS: usize = 32;
/// Reducers ask for 20 maps at a time, and Tez for 75 at most.
const MOST_MAPS: usize = 1000;

/// Why a request is not served.
#[derive(Debug)]
pub struct Rejection {
    pub status: StatusCode,
    pub cause: String,
}

impl Rejection {
    pub fn new(status: StatusCode, cause: impl Into<String>) -> Self {
        Self { status, cause: cause.into() }
    }

    pub fn bad_request(cause: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }
}

#[derive(Debug, PartialEq)]
pub struct Request {
    pub job: ApplicationId,
    pub reduce: u32,
    /// Each is safe as a folder's name.
    pub maps: Vec<String>,
    pub asks_to_keep_alive: bool,
    target: String,
    signature: Vec<u8>,
}

impl Request {
    /// Reads a request from the start of `bytes`, and says how long it was. `None` means that more must come.
    pub fn parse(bytes: &[u8]) -> Result<Option<(Self, usize)>, Rejection> {
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        match head.parse(&bytes[..bytes.len().min(LONGEST_HEAD)]) {
            Ok(httparse::Status::Complete(length)) => Ok(Some((Self::from_head(&head)?, length))),
            Ok(httparse::Status::Partial) if bytes.len() < LONGEST_HEAD => Ok(None),
            Ok(httparse::Status::Partial) => Err(Rejection::new(
                StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
                format!("the request is longer than {LONGEST_HEAD} bytes"),
            )),
            Err(error) => Err(Rejection::bad_request(format!("this is not an HTTP request: {error}"))),
        }
    }

    fn from_head(head: &httparse::Request) -> Result<Self, Rejection> {
        let header =
            |name| head.headers.iter().find(|each| each.name.eq_ignore_ascii_case(name)).map(|each| each.value);
        let target = head.path.unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        if head.method != Some("GET") {
            return Err(Rejection::new(StatusCode::METHOD_NOT_ALLOWED, "the shuffle takes only GET"));
        }
        if path != "/mapOutput" {
            return Err(Rejection::new(StatusCode::NOT_FOUND, "the shuffle serves only /mapOutput"));
        }
        if (header("name"), header("version")) != (Some(b"mapreduce"), Some(b"1.0.0")) {
            return Err(Rejection::bad_request("the headers `name: mapreduce` and `version: 1.0.0` are required"));
        }
        if header("Transfer-Encoding").is_some() || header("Content-Length").is_some_and(|length| length != b"0") {
            return Err(Rejection::bad_request("a request has no body"));
        }

        let parameters: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
        let all = |name: &'static str| parameters.iter().filter(move |(key, _)| key == name).map(|(_, value)| &**value);
        let one = |name| match (all(name).next(), all(name).count()) {
            (Some(value), 1) => Ok(value),
            _ => Err(Rejection::bad_request(format!("the parameter `{name}` is required, once"))),
        };
        let (job, reduce) = (one("job")?, one("reduce")?);
        let application = job.strip_prefix("job_").and_then(|numbers| format!("application_{numbers}").parse().ok());
        let bad_reduce = |_| Rejection::bad_request(format!("{reduce:?} is not the number of one reduce"));
        Ok(Self {
            job: application.ok_or_else(|| Rejection::bad_request(format!("{job:?} is not a job's id")))?,
            reduce: reduce.parse().map_err(bad_reduce)?,
            maps: map_names(all("map"))?,
            asks_to_keep_alive: all("keepAlive").any(|value| value.eq_ignore_ascii_case("true")),
            target: target.to_owned(),
            signature: header("UrlHash").unwrap_or_default().to_vec(),
        })
    }

    /// Checks the signature, and returns the countersignature by which the reducer knows that we have the key too.
    pub fn countersign(&self, key: &Key, port: u16) -> Option<String> {
        let sign = |text: &[u8]| STANDARD.encode(key.sign(text).as_bytes());
        let expected = sign(format!("{port}{}", self.target).as_bytes());
        // Comparing the two after signing each again keeps the comparison's timing from telling anything.
        Some(sign(expected.as_bytes())).filter(|reply| *reply == sign(&self.signature))
    }
}

fn map_names<'a>(lists: impl Iterator<Item = &'a str>) -> Result<Vec<String>, Rejection> {
    let names: Vec<_> = lists.flat_map(|list| list.split_terminator(',')).take(MOST_MAPS + 1).collect();
    let is_plain = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    if let Some(name) = names.iter().find(|name| !(1..=255).contains(&name.len()) || !is_plain(name)) {
        return Err(Rejection::bad_request(format!("{name:?} is not the name of a map's output")));
    }
    if !(1..=MOST_MAPS).contains(&names.len()) {
        return Err(Rejection::bad_request(format!("the parameter `map` must name from 1 to {MOST_MAPS} outputs")));
    }
    Ok(names.into_iter().map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn head(query: &str) -> String {
        format!("GET /mapOutput?{query} HTTP/1.1\r\nname: mapreduce\r\nversion: 1.0.0\r\n\r\n")
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn no_accepted_name_can_leave_its_folder(maps in "([a_1,./\\\\]|%2[eEfFcC]|%00|%ff){0,8}") {
            let text = head(&format!("job=job_1_2&reduce=0&map={maps}"));
            if let Ok(Some((request, _))) = Request::parse(text.as_bytes()) {
                prop_assert!(request.maps.iter().all(|map| !map.is_empty() && !map.contains(['.', '/', '\\', '\0'])));
            }
        }

        #[test]
        fn a_request_reads_the_same_however_it_is_split(reduce: u32, cut in 0..200_usize, next: Vec<u8>) {
            let text = head(&format!("job=job_7_0003&dag=1&reduce={reduce}&map=a,b&map=c"));
            prop_assert!(Request::parse(&text.as_bytes()[..cut % text.len()]).unwrap().is_none());
            let (request, length) = Request::parse(&[text.as_bytes(), &next].concat()).unwrap().unwrap();
            prop_assert_eq!((request.job.sequence, request.reduce, length), (3, reduce, text.len()));
            prop_assert_eq!(request.maps, ["a", "b", "c"]);
        }
    }
}
