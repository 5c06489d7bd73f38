//! The XML form of YARN's REST API. YARN derives its JSON from its XML, so the way back is mechanical: a field is an
//! element, and a list is its element repeated.

use std::borrow::Cow;
use std::fmt::{self, Write};

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::WebError;
use crate::off_thread;

pub(super) const DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8"?>"#;

/// A response extension that names the outermost element, where the JSON form has no wrapper to give it a name.
#[derive(Clone, Copy, Debug)]
pub struct XmlRoot(pub &'static str);

/// Whether `Accept` rates XML above JSON. Without a preference the answer is JSON, as YARN's is.
pub(super) fn is_preferred(headers: &HeaderMap) -> bool {
    let accepted = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let quality = |wanted: &str| {
        let mut ranges = accepted.split(',').map(|range| range.split(';').map(str::trim));
        let mut options = ranges.find_map(|mut range| range.next()?.eq_ignore_ascii_case(wanted).then_some(range))?;
        Some(options.find_map(|option| option.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0_f32))
    };
    quality("application/xml") > quality("application/json")
}

/// Leaves anything but JSON as it is.
pub(super) async fn convert(response: Response) -> Response {
    if response.headers().get(header::CONTENT_TYPE).is_none_or(|kind| kind != "application/json") {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let root = head.extensions.get::<XmlRoot>().map(|root| root.0);
    let converted = async {
        let json = axum::body::to_bytes(body, usize::MAX).await.ok()?;
        off_thread(move || from_json(&json, root)).await.ok()?.ok()
    };
    let Some(xml) = converted.await else {
        return WebError::new(StatusCode::NOT_ACCEPTABLE, "this reply has no XML form").into_response();
    };
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/xml;charset=utf-8"));
    Response::from_parts(head, xml.into())
}

fn from_json(json: &[u8], root: Option<&str>) -> serde_json::Result<String> {
    // The one wrapper of the node's API that is not its XML root.
    let root = root.or(json.starts_with(br#"{"containerLogsInfo""#).then_some("containerLogsInfoes"));
    let mut xml = String::with_capacity(json.len() * 2) + DECLARATION;
    Element { name: root, xml: &mut xml }.deserialize(&mut serde_json::Deserializer::from_slice(json))?;
    Ok(xml)
}

/// `text` as the content of an element or attribute. XML cannot hold most control characters, even escaped.
pub(super) fn xml_text(text: &str) -> Cow<'_, str> {
    let stand_in = |character| match character {
        '&' => Some("&#38;"),
        '<' => Some("&#60;"),
        '>' => Some("&#62;"),
        '"' => Some("&#34;"),
        '\r' => Some("&#13;"),
        '\t' | '\n' => None,
        '\0'..' ' | '\u{fffe}' | '\u{ffff}' => Some("\u{fffd}"),
        _ => None,
    };
    if text.chars().all(|character| stand_in(character).is_none()) {
        return text.into();
    }
    text.char_indices()
        .map(|(at, character)| stand_in(character).unwrap_or(&text[at..at + character.len_utf8()]))
        .collect()
}

/// Writes a JSON value as it is read. With no name it writes only the value's fields.
struct Element<'a> {
    name: Option<&'a str>,
    xml: &'a mut String,
}

impl Element<'_> {
    fn leaf<Error: serde::de::Error>(self, content: impl fmt::Display) -> Result<(), Error> {
        let name = self.name.ok_or_else(|| Error::custom("a bare value has no element"))?;
        // Formatting the tags too would double the time of a long listing.
        self.xml.extend(["<", name, ">"]);
        write!(self.xml, "{content}").map_err(Error::custom)?;
        self.xml.extend(["</", name, ">"]);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Element<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Element<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<Error: serde::de::Error>(self) -> Result<(), Error> {
        Ok(())
    }

    fn visit_bool<Error: serde::de::Error>(self, value: bool) -> Result<(), Error> {
        self.leaf(value)
    }

    fn visit_i64<Error: serde::de::Error>(self, value: i64) -> Result<(), Error> {
        self.leaf(value)
    }

    fn visit_u64<Error: serde::de::Error>(self, value: u64) -> Result<(), Error> {
        self.leaf(value)
    }

    fn visit_f64<Error: serde::de::Error>(self, value: f64) -> Result<(), Error> {
        self.leaf(format_args!("{value:?}"))
    }

    fn visit_str<Error: serde::de::Error>(self, value: &str) -> Result<(), Error> {
        self.leaf(xml_text(value))
    }

    fn visit_seq<Items: SeqAccess<'de>>(self, mut items: Items) -> Result<(), Items::Error> {
        while items.next_element_seed(Element { name: self.name, xml: self.xml })?.is_some() {}
        Ok(())
    }

    fn visit_map<Fields: MapAccess<'de>>(self, mut fields: Fields) -> Result<(), Fields::Error> {
        let mut key = fields.next_key::<&str>()?;
        if let Some(name) = self.name {
            self.xml.extend(["<", name]);
            // In these two, `type` stands for the Java subclass.
            if matches!(name, "schedulerInfo" | "queue") && key == Some("type") {
                let subclass = xml_text(fields.next_value()?);
                self.xml.extend([
                    r#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type=""#,
                    &subclass,
                    "\"",
                ]);
                key = fields.next_key()?;
            }
            self.xml.push('>');
        }
        while key.is_some() {
            fields.next_value_seed(Element { name: key, xml: self.xml })?;
            key = fields.next_key()?;
        }
        self.xml.extend(self.name.into_iter().flat_map(|name| ["</", name, ">"]));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_become_elements_in_order_and_text_stays_text() {
        let xml = |json: &str, root| from_json(json.as_bytes(), root).unwrap().replace(DECLARATION, "");
        assert_eq!(
            xml(r#"{"apps":{"app":[{"z":1.0,"a":"<b>\u001b"},{"z":-1,"gone":null}]}}"#, None),
            "<apps><app><z>1.0</z><a>&#60;b&#62;\u{fffd}</a></app><app><z>-1</z></app></apps>"
        );
        assert_eq!(xml(r#"{"state":"NEW"}"#, Some("appstate")), "<appstate><state>NEW</state></appstate>");
        assert!(xml(r#"{"queue":{"type":"leaf","a":true}}"#, None).ends_with(r#"xsi:type="leaf"><a>true</a></queue>"#));
    }

    #[test]
    fn xml_is_sent_only_to_those_who_prefer_it() {
        for (accept, expected) in [
            ("application/xml", true),
            ("text/html,application/xml;q=0.9,*/*;q=0.8", true),
            ("application/json; q=0.2, application/xml", true),
            ("application/xml, application/json", false),
            ("*/*", false),
        ] {
            let headers = HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static(accept))]);
            assert_eq!(is_preferred(&headers), expected, "{accept}");
        }
    }
}
