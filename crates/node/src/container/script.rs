//! The launch script, with YARN's rules of expansion.
//!
//! Clients count on two rounds of shell evaluation: values and the command stand unescaped in double quotes, and the
//! command's text then goes to a second shell. That text is the submitter's own code. What the node adds is quoted.

mod shortcut;

use std::collections::{BTreeMap, BTreeSet};

pub const SHELL: &str = "/bin/bash";

/// The first option makes Java 8 pass over the others, so the node need not know which Java a container runs.
const ADD_OPENS: &str = "-XX:+IgnoreUnrecognizedVMOptions --add-opens=java.base/java.lang=ALL-UNNAMED \
    --add-exports=java.base/sun.net.dns=ALL-UNNAMED --add-exports=java.base/sun.net.util=ALL-UNNAMED";

pub struct Script<'a> {
    /// The daemon's variables, which the container's own may build on or replace.
    pub inherited: &'a [(String, String)],
    /// What the node says about the container. These win over its own.
    pub imposed: &'a [(String, String)],
    pub environment: &'a BTreeMap<String, String>,
    pub commands: &'a [String],
    pub log_folder: &'a str,
}

impl Script<'_> {
    pub fn text(&self) -> String {
        let mut text = format!("#!{SHELL}\nset -o pipefail -e\n");
        for (name, value) in self.inherited.iter().chain(self.imposed) {
            text += &format!("export {name}='{}'\n", value.replace('\'', r"'\''"));
        }
        text += "export JVM_PID=\"$$\"\n";
        let own = self.own_variables();
        for name in in_order_of_need(&own) {
            text += &format!("export {name}=\"{}\"\n", own[name]);
        }
        text + &format!("exec {SHELL} -c \"{}\"\n", self.command())
    }

    fn own_variables(&self) -> BTreeMap<&str, String> {
        let is_own = |name: &str| name != "JVM_PID" && self.imposed.iter().all(|(imposed, _)| imposed != name);
        let own = self.environment.iter().filter(|(name, _)| is_own(name));
        own.map(|(name, value)| (name.as_str(), expand(value, self.log_folder))).collect()
    }

    fn command(&self) -> String {
        expand(&self.commands.join(" "), self.log_folder)
    }
}

/// Replaces YARN's markers. Braces that do not enclose a name, as in JSON, are left alone.
pub fn expand(text: &str, log_folder: &str) -> String {
    let markers = [("<LOG_DIR>", log_folder), ("<CPS>", ":"), ("<ADD_OPENS>", ADD_OPENS)];
    let mut result = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = rest.find(['<', '{']) {
        result += &rest[..start];
        rest = &rest[start..];
        if let Some((marker, value)) = markers.iter().find(|(marker, _)| rest.starts_with(marker)) {
            result += value;
            rest = &rest[marker.len()..];
        } else if let Some((name, after)) = enclosed_name(rest, "{{", "}}") {
            result += &format!("${{{name}}}");
            rest = after;
        } else {
            result += &rest[..1];
            rest = &rest[1..];
        }
    }
    result + rest
}

/// The variable's name at the start of `text`, and what follows.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let length = text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count();
    (length > 0 && !text.as_bytes()[0].is_ascii_digit()).then(|| text.split_at(length))
}

fn enclosed_name<'a>(text: &'a str, opening: &str, closing: &str) -> Option<(&'a str, &'a str)> {
    let (name, after) = split_name(text.strip_prefix(opening)?)?;
    Some((name, after.strip_prefix(closing)?))
}

/// `NAME` or `{NAME}`, as they stand after a dollar sign.
fn split_reference(text: &str) -> Option<(&str, &str)> {
    split_name(text).or_else(|| enclosed_name(text, "{", "}"))
}

/// Replaces `$NAME` and `${NAME}` by the daemon's own variables.
pub fn expand_from_daemon(text: &str) -> String {
    let mut parts = text.split('$');
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |result, part| match split_reference(part) {
        Some((name, after)) => result + &std::env::var(name).unwrap_or_default() + after,
        None => result + "$" + part,
    })
}

/// The names, each after those that its value refers to. Within a cycle the order is that of the names.
fn in_order_of_need<'a>(variables: &BTreeMap<&'a str, String>) -> Vec<&'a str> {
    let mut order = Vec::with_capacity(variables.len());
    let mut seen = BTreeSet::new();
    let mut pending: Vec<(&str, bool)> = variables.keys().rev().map(|&name| (name, false)).collect();
    while let Some((name, needs_are_met)) = pending.pop() {
        if needs_are_met {
            order.push(name);
        } else if seen.insert(name) {
            pending.push((name, true));
            let references = variables[name].split('$').skip(1);
            let needs = references.filter_map(|text| split_name(text.trim_start_matches(['{', '#', '!'])));
            pending.extend(needs.filter_map(|(need, _)| variables.get_key_value(need)).map(|(&need, _)| (need, false)));
        }
    }
    order
}

#[cfg(test)]
mod tests;
