//! The first round of evaluation without a shell, which saves every launch one start of bash.
//!
//! It handles only what it is sure of: backslashes, and references to variables that the script itself has set. For
//! anything else it gives up, and the script is run as it is.

use std::collections::BTreeMap;

use super::{Script, in_order_of_need, split_name, split_reference};

/// Variables that bash gives a meaning or a value of its own, besides those that start with `BASH`.
const SHELLS_OWN: &str = "_ COMP_WORDBREAKS DIRSTACK EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME GROUPS HISTCMD IFS LINENO \
    OLDPWD OPTIND PIPESTATUS POSIXLY_CORRECT PPID PS1 PS2 RANDOM SECONDS SHELLOPTS SHLVL SRANDOM UID";

/// Values can double at each step. Such growth must happen in the container, within its limit, and not in the daemon.
const MOST_BYTES_SUBSTITUTED: usize = 1 << 20;

/// What the script's last line would run.
#[derive(Debug)]
pub struct Evaluated {
    pub environment: Vec<(String, String)>,
    /// The text for `bash -c`.
    pub command: String,
}

impl Script<'_> {
    pub fn evaluate(&self) -> Option<Evaluated> {
        let given = self.inherited.iter().chain(self.imposed);
        let mut variables: BTreeMap<&str, String> = given.map(|(name, value)| (name.as_str(), value.clone())).collect();
        // Only the shell knows it.
        variables.remove("JVM_PID");
        let (own, mut room) = (self.own_variables(), MOST_BYTES_SUBSTITUTED);
        for name in in_order_of_need(&own) {
            variables.insert(name, unquote(&own[name], &variables, &mut room)?);
        }
        let command = format!("export JVM_PID=$$; {}", unquote(&self.command(), &variables, &mut room)?);
        let environment =
            variables.into_iter().map(|(name, value)| is_ordinary(name).then(|| (name.to_owned(), value)));
        Some(Evaluated { environment: environment.collect::<Option<_>>()?, command })
    }
}

fn is_ordinary(name: &str) -> bool {
    split_name(name).is_some_and(|(_, rest)| rest.is_empty())
        && !name.starts_with("BASH")
        && !SHELLS_OWN.split(' ').any(|special| special == name)
}

/// What `text` means between double quotes.
fn unquote(text: &str, variables: &BTreeMap<&str, String>, room: &mut usize) -> Option<String> {
    let mut result = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = rest.find(['\\', '$', '`', '"']) {
        result += &rest[..start];
        let after = &rest[start + 1..];
        rest = match (rest.as_bytes()[start], after.chars().next()?) {
            (b'\\', escaped @ ('\\' | '$' | '`' | '"')) => {
                result.push(escaped);
                &after[1..]
            }
            (b'\\', next) if next.is_ascii_graphic() || next == ' ' => {
                result.push('\\');
                after
            }
            (b'$', _) => {
                let (name, after) = split_reference(after).filter(|(_, after)| !after.starts_with("\\\n"))?;
                let value = variables.get(name)?;
                *room = room.checked_sub(value.len())?;
                result += value;
                after
            }
            _ => return None,
        };
    }
    Some(result + rest)
}
