//! How values are written, as Hadoop reads them: blanks around a value are dropped (except in an ACL), whole numbers
//! may be hexadecimal, and decimals may end in Java's `f` or `d`.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;

use super::address::{Address, parse_host};
use crate::Acl;

/// A way of writing values of type `T`.
pub struct Format<T> {
    /// Completes "expected ...", in errors and in the key reference.
    pub expected: &'static str,
    /// Gives `None` for text that is not of this form.
    pub parse: fn(&str) -> Option<T>,
}

impl<T> Format<T> {
    /// A format, from its description and its parser.
    pub const fn new(expected: &'static str, parse: fn(&str) -> Option<T>) -> Self {
        Self { expected, parse }
    }
}

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
/// Longer times mean "never". The cap keeps a sum with the present from overflowing.
const LONGEST_TIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub const FLAG: Format<bool> = Format::new("true or false", |text| text.trim().to_ascii_lowercase().parse().ok());
pub const TEXT: Format<String> = Format::new("text", |text| Some(text.trim().to_owned()));
pub const OPTIONAL_TEXT: Format<Option<String>> = Format::new("text", |text| optional(text, TEXT.parse));
pub const NAMES: Format<Vec<String>> = Format::new("names, comma-separated", |text| list(text, TEXT.parse));
pub const ACL: Format<Acl> = Format::new("users, a space, then groups; or *", |text| Some(Acl::parse(text)));

pub const COUNT: Format<u32> = Format::new("a whole number, 0 or more", whole);
pub const POSITIVE: Format<u32> = Format::new("a whole number above 0", |text| whole(text).filter(|&count| count > 0));
pub const OPTIONAL_POSITIVE: Format<Option<u32>> =
    Format::new("a whole number above 0", |text| optional(text, POSITIVE.parse));
pub const LENGTH: Format<usize> = Format::new("a whole number, 0 or more", whole);
pub const AMOUNT: Format<u64> = Format::new("a whole number, 0 or more", whole);
pub const OPTIONAL_AMOUNT: Format<Option<u64>> =
    Format::new("a whole number, or -1 for none", |text| unless_negative(text, whole));
pub const MEGABYTES: Format<u64> = Format::new("a number of megabytes", megabytes);
pub const OPTIONAL_MEGABYTES: Format<Option<u64>> =
    Format::new("a number of megabytes, or -1", |text| unless_negative(text, megabytes));
pub const FACTOR: Format<f64> = Format::new("a number above 0", |text| decimal(text).filter(|&value| value > 0.0));
pub const FRACTION: Format<f64> =
    Format::new("a fraction from 0 to 1", |text| decimal(text).filter(|value| (0.0..=1.0).contains(value)));
/// YARN takes a percentage above 100 as 100.
pub const PERCENT: Format<f64> =
    Format::new("a percentage", |text| decimal(text).filter(|&value| value >= 0.0).map(|value| value.min(100.0)));
pub const OPTIONAL_PERCENT: Format<Option<f64>> = Format::new("a percentage", |text| optional(text, PERCENT.parse));

pub const MILLISECONDS: Format<Duration> = Format::new("milliseconds", |text| time(text, MILLISECOND));
pub const INTERVAL_MILLISECONDS: Format<Duration> =
    Format::new("milliseconds, above 0", |text| time(text, MILLISECOND).filter(|time| !time.is_zero()));
pub const SECONDS: Format<Duration> = Format::new("seconds", |text| time(text, SECOND));
pub const INTERVAL_SECONDS: Format<Duration> =
    Format::new("seconds, above 0", |text| time(text, SECOND).filter(|time| !time.is_zero()));
pub const SECONDS_OR_FOREVER: Format<Option<Duration>> =
    Format::new("seconds, or -1 for no limit", |text| unless_negative(text, SECONDS.parse));

pub const OPTIONAL_PATH: Format<Option<PathBuf>> = Format::new("a local path", |text| optional(text, local_path));
pub const PATHS: Format<Vec<PathBuf>> = Format::new("local paths, comma-separated", |text| list(text, local_path));

pub const PORT: Format<u16> = Format::new("a port, 0 to 65535", whole);
pub const HOST: Format<String> = Format::new("a host name or IP address", |text| parse_host(text.trim()));
pub const OPTIONAL_HOST: Format<Option<String>> = Format::new(HOST.expected, |text| optional(text, HOST.parse));
pub const ADDRESS: Format<Address> = Format::new("host:port", |text| Address::parse(text, None));
pub const NETWORKS: Format<Vec<IpNet>> =
    Format::new("IP addresses or networks such as 10.1.0.0/16, comma-separated", |text| list(text, network));

/// A whole number that fits `T`, in decimal or with `0x`.
pub fn whole<T: TryFrom<i64>>(text: &str) -> Option<T> {
    let text = text.trim().to_ascii_lowercase();
    let value = if text.starts_with("0x") || text.starts_with("-0x") {
        i64::from_str_radix(&text.replacen("0x", "", 1), 16)
    } else {
        text.parse()
    };
    T::try_from(value.ok()?).ok()
}

/// A finite decimal number.
pub fn decimal(text: &str) -> Option<f64> {
    let text = text.trim();
    text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text).parse().ok().filter(|value: &f64| value.is_finite())
}

/// A whole number followed by letters, which may be none.
pub fn number_and_unit(text: &str) -> Option<(u64, &str)> {
    if let Some(number) = whole(text) {
        return Some((number, ""));
    }
    let text = text.trim();
    let (digits, unit) = text.split_at(text.find(|letter: char| letter.is_ascii_alphabetic())?);
    Some((whole(digits)?, unit))
}

/// A time in `bare_unit`, or with one of Hadoop's suffixes (`ms`, `s`, `m`, `h`, `d`).
fn time(text: &str, bare_unit: Duration) -> Option<Duration> {
    let (count, suffix) = number_and_unit(text)?;
    let unit = match suffix.to_ascii_lowercase().as_str() {
        "" => bare_unit,
        "ms" => MILLISECOND,
        "s" => SECOND,
        "m" => SECOND * 60,
        "h" => SECOND * 3600,
        "d" => SECOND * 86_400,
        _ => return None,
    };
    Some(Duration::from_millis(count.saturating_mul(u64::try_from(unit.as_millis()).ok()?)).min(LONGEST_TIME))
}

/// YARN's `G` is 10^9 while Spark's is 2^30, so only the suffixes with one meaning are taken.
fn megabytes(text: &str) -> Option<u64> {
    let (count, suffix) = number_and_unit(text)?;
    let scale = match suffix {
        "" | "Mi" => 1,
        "Gi" => 1 << 10,
        "Ti" => 1 << 20,
        _ => return None,
    };
    // Bounded so that the amount in bytes fits too.
    count.checked_mul(scale).filter(|&amount| amount < 1 << 43)
}

/// A path or a `file:` address.
fn local_path(text: &str) -> Option<PathBuf> {
    let text = text.trim();
    let path = text.strip_prefix("file://").or_else(|| text.strip_prefix("file:"));
    match path {
        Some(path) => path.starts_with('/').then(|| path.into()),
        None => (!text.contains("://")).then(|| text.into()),
    }
}

fn network(text: &str) -> Option<IpNet> {
    text.parse::<IpNet>().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

/// Blank text is `None`; anything else must parse.
pub fn optional<T>(text: &str, parse: fn(&str) -> Option<T>) -> Option<Option<T>> {
    if text.trim().is_empty() { Some(None) } else { parse(text).map(Some) }
}

/// Blank text and negative numbers are `None`; anything else must parse.
pub fn unless_negative<T>(text: &str, parse: fn(&str) -> Option<T>) -> Option<Option<T>> {
    if whole::<i64>(text).is_some_and(i64::is_negative) { Some(None) } else { optional(text, parse) }
}

/// Items between commas or line ends; blank ones are dropped.
pub fn list<T>(text: &str, parse: fn(&str) -> Option<T>) -> Option<Vec<T>> {
    text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()).map(parse).collect()
}
