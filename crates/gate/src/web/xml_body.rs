//! XML request bodies, turned into the JSON that YARN takes for the same request: an element is a field, a repeated one
//! is a list, and every value is text.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use serde_json::{Map, Value};

/// A submission, the deepest body, has six levels.
const DEEPEST: usize = 32;

#[derive(Default)]
struct Element {
    text: String,
    fields: Map<String, Value>,
}

impl Element {
    fn add(&mut self, name: &str, child: Self) {
        let value = if !child.fields.is_empty() {
            Value::Object(child.fields)
        } else if name == "value" || !child.text.trim().is_empty() {
            Value::String(child.text)
        } else {
            // A blank element may stand for text or for a group, and either way says nothing. Only in a map does a
            // blank value count: it is an empty variable, or the access list that admits nobody.
            return;
        };
        match self.fields.get_mut(name) {
            Some(Value::Array(items)) => items.push(value),
            Some(first) => *first = Value::Array(vec![first.take(), value]),
            None => drop(self.fields.insert(name.to_owned(), value)),
        }
    }
}

/// The error is the cause, with its place.
pub(super) fn to_json(xml: &[u8]) -> Result<Value, String> {
    let mut reader = Reader::from_str(str::from_utf8(xml).map_err(|error| error.to_string())?);
    reader.config_mut().expand_empty_elements = true;
    let document = read(&mut reader)
        .map_err(|error| format!("{}, at byte {}", error.source().unwrap_or(&*error), reader.buffer_position()))?;
    let mut roots = document.fields.into_iter();
    match (roots.next(), roots.next()) {
        // The one body whose JSON keeps its outermost element.
        (Some((name, body)), None) if name == "timeout" => Ok(Value::from_iter([(name, body)])),
        (Some((_, body)), None) if body.is_object() => Ok(body),
        (None, _) if document.text.trim().is_empty() => Ok(Value::Object(Map::new())),
        _ => Err("it is not one element that holds others".to_owned()),
    }
}

fn read(reader: &mut Reader<&[u8]>) -> Result<Element, Box<dyn std::error::Error>> {
    let (mut current, mut parents) = (Element::default(), Vec::new());
    loop {
        match reader.read_event()? {
            Event::Start(_) if parents.len() == DEEPEST => Err(format!("elements are nested over {DEEPEST} deep"))?,
            Event::Start(_) => parents.push(std::mem::take(&mut current)),
            Event::End(end) => {
                let child = std::mem::replace(&mut current, parents.pop().ok_or("an element ends that never began")?);
                current.add(end.local_name().as_ref(), child);
            }
            Event::Text(text) => current.text += &text.xml10_content(),
            Event::CData(text) => current.text += &text.xml10_content(),
            Event::GeneralRef(name) => current.text += &unescape(&format!("&{};", &*name))?,
            Event::DocType(_) => Err("a DOCTYPE is not allowed")?,
            Event::Eof if parents.is_empty() => return Ok(current),
            Event::Eof => Err("it ends inside an element")?,
            Event::Empty(_) | Event::Comment(_) | Event::Decl(_) | Event::PI(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn elements_become_fields_and_lists() {
        let xml = "<?xml version=\"1.0\"?>\r\n<a>\n <b> 1 &lt; <![CDATA[<2>]]>&#233;<!-- c --></b> <none>\n</none>\
                   <e><key>k</key><value> </value></e> <e><value/></e> <e>3</e></a>\n";
        let expected = json!({"b": " 1 < <2>é", "e": [{"key": "k", "value": " "}, {"value": ""}, "3"]});
        assert_eq!(to_json(xml.as_bytes()), Ok(expected));
        for end in 0..xml.len() {
            assert!(
                to_json(&xml.as_bytes()[..end]).is_err()
                    || !(xml.find("<a>").unwrap() + 1..xml.len() - 1).contains(&end)
            );
        }
    }

    #[test]
    fn bad_documents_are_refused_with_their_cause() {
        for (xml, cause) in [
            (&*"<a>".repeat(100_000), "nested over 32"),
            ("<!DOCTYPE a [<!ENTITY x \"y\">]><a><b>&x;</b></a>", "DOCTYPE"),
            ("<a><b>&nbsp;</b></a>", "nbsp"),
            ("<a><b>1</c></a>", "</c>"),
            ("{\"state\": \"KILLED\"}", "not one element"),
        ] {
            let error = to_json(xml.as_bytes()).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
