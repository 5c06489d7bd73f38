//! Filling `${NAME}` variables into text, and quoting for the shell and for XML.

/// Replaces each `${NAME}` that `value_of` knows, in one pass: a value is never searched for more variables, and an
/// unknown name stays as it is, since programs such as HBase expand their own.
pub fn substitute(text: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> String {
    let mut result = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        result.push_str(before);
        let name_end = after.find(['}', '$']).filter(|&end| after[end..].starts_with('}'));
        match name_end.and_then(|end| Some((value_of(&after[..end])?, end))) {
            Some((value, end)) => {
                result.push_str(&value);
                rest = &after[end + 1..];
            }
            None => {
                result.push_str("${");
                rest = after;
            }
        }
    }
    result + rest
}

/// One shell word that stands for exactly `text`.
pub fn shell_quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub(super) fn escape_xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\r', "&#13;")
}

/// Whether `name` can name a shell variable.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit()) && name.chars().all(is_name_character)
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Rewrites `text` piece by piece: `variable` gets the name and the written form of each `$NAME` and `${NAME}`, and
/// `literal` gets everything between.
pub(super) fn replace_shell_variables(
    text: &str,
    literal: impl Fn(&str) -> String,
    variable: impl Fn(&str, &str) -> String,
) -> String {
    let mut result = String::new();
    let mut done = 0;
    for (start, _) in text.match_indices('$') {
        let after = &text[start + 1..];
        let inner = after.strip_prefix('{').unwrap_or(after);
        let name = inner.split(|character| !is_name_character(character)).next().unwrap_or_default();
        let is_braced = inner.len() < after.len();
        if is_variable_name(name) && (!is_braced || inner[name.len()..].starts_with('}')) {
            let end = start + 1 + name.len() + if is_braced { 2 } else { 0 };
            result += &literal(&text[done..start]);
            result += &variable(name, &text[start..end]);
            done = end;
        }
    }
    result + &literal(&text[done..])
}
