//! `hadoop.security.auth_to_local`: which user a principal is.
//!
//! A rule is `DEFAULT` or `RULE:[COUNT:FORMAT](FILTER)s/FROM/TO/g/L`, of which all after the brackets is optional. The
//! first rule that applies decides.

use std::sync::LazyLock;

use regex::Regex;

use crate::{Error, Principal};

const GRAMMAR: &str = r"(?x)^ (?: DEFAULT
    | RULE: \[ (?<count>\d+) : (?<format>[^\]]*) \] (?: \( (?<filter>[^)]*) \) )?
      (?: s/ (?<from>[^/]*) / (?<to>[^/]*) / (?<everywhere>g)? )? ) /? (?<lower>L)?";

#[derive(Clone, Debug)]
pub struct NameRules {
    rules: Vec<Rule>,
    /// Whether a principal that no rule shortens is a user by its whole name, as under MIT's mechanism.
    keeps_realms: bool,
}

#[derive(Clone, Debug)]
enum Rule {
    /// The first part of any principal of the default realm.
    Default,
    Rewrite(Rewrite),
}

#[derive(Clone, Debug)]
struct Rewrite {
    /// How many parts the principal has before its realm.
    count: usize,
    format: Template,
    filter: Option<Regex>,
    /// What to find, what to put there, and how often (0 for everywhere).
    substitution: Option<(Regex, Template, usize)>,
    lowers: bool,
}

/// Text with numbered references, `$1`.
#[derive(Clone, Debug)]
struct Template(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Letter(char),
    Reference(usize),
}

impl NameRules {
    pub fn parse(text: &str, keeps_realms: bool) -> Result<Self, Error> {
        static RULE: LazyLock<Regex> = LazyLock::new(|| Regex::new(GRAMMAR).expect("the grammar is an expression"));
        let (mut rest, mut rules) = (text.trim(), Vec::new());
        while let Some(line) = rest.lines().next() {
            let bad = |cause: &str| Error(format!("cannot read the rule {line:.200?}: {cause}"));
            let parts =
                RULE.captures(rest).ok_or_else(|| bad("expected DEFAULT or RULE:[COUNT:FORMAT](FILTER)s/FROM/TO/"))?;
            let part = |name: &str| parts.name(name).map(|found| found.as_str());
            rules.push(match part("count") {
                Some(count) => Rule::Rewrite(Rewrite::parse(count, part).map_err(|cause| bad(&cause))?),
                None => Rule::Default,
            });
            rest = rest[parts[0].len()..].trim_start();
        }
        Ok(Self { rules, keeps_realms })
    }

    /// A name with no realm and no host is a user already.
    pub fn user(&self, name: &str, default_realm: &str) -> Result<String, Error> {
        let refusal =
            |cause: &str| Error(format!("{cause} the principal {name:.300?}; see hadoop.security.auth_to_local"));
        let principal = Principal::parse(name).ok_or_else(|| refusal("no rule can apply to"))?;
        if principal.first == name {
            return Ok(name.to_owned());
        }
        let realm = principal.realm.unwrap_or_default();
        let parts: Vec<_> = [realm, principal.first].into_iter().chain(principal.host).collect();
        let user = self.rules.iter().find_map(|rule| match rule {
            Rule::Default => (realm == default_realm).then(|| principal.first.to_owned()),
            Rule::Rewrite(rewrite) => rewrite.apply(&parts),
        });
        match user {
            user if self.keeps_realms => Ok(user.unwrap_or_else(|| name.to_owned())),
            Some(user) if user.contains(['/', '@']) => Err(refusal("a rule leaves a / or an @ in")),
            user => user.ok_or_else(|| refusal("no rule applies to")),
        }
    }
}

impl Rewrite {
    fn parse<'a>(count: &str, part: impl Fn(&str) -> Option<&'a str>) -> Result<Self, String> {
        let count = count.parse().map_err(|_| "its count is too large")?;
        let expression = |text: &str| {
            Regex::new(text).map_err(|error| error.to_string().lines().last().unwrap_or_default().to_owned())
        };
        let substitution = part("from").zip(part("to")).map(|(from, to)| {
            let from = expression(from)?;
            let to = Template::parse(to, from.captures_len() - 1)?;
            Ok::<_, String>((from, to, usize::from(part("everywhere").is_none())))
        });
        Ok(Self {
            count,
            format: Template::parse(part("format").unwrap_or_default(), count)?,
            filter: part("filter").map(|filter| expression(&format!("^(?:{filter})$"))).transpose()?,
            substitution: substitution.transpose()?,
            lowers: part("lower").is_some(),
        })
    }

    /// `parts` are the realm, then the parts before it.
    fn apply(&self, parts: &[&str]) -> Option<String> {
        let mut name = (parts.len() - 1 == self.count).then(|| self.format.filled(|index| parts[index]))?;
        if self.filter.as_ref().is_some_and(|filter| !filter.is_match(&name)) {
            return None;
        }
        if let Some((from, to, times)) = &self.substitution {
            let replacement =
                |groups: &regex::Captures<'_>| to.filled(|index| groups.get(index).map_or("", |group| group.as_str()));
            name = from.replacen(&name, *times, replacement).into_owned();
        }
        Some(if self.lowers { name.to_lowercase() } else { name })
    }
}

impl Template {
    /// As in Java, a backslash makes the next letter plain, and `$12` is `$1` and a 2 unless there is a twelfth.
    fn parse(text: &str, highest: usize) -> Result<Self, String> {
        let (mut letters, mut pieces) = (text.chars().peekable(), Vec::new());
        while let Some(letter) = letters.next() {
            pieces.push(match letter {
                '\\' => Piece::Letter(letters.next().ok_or("a backslash is last")?),
                '$' => {
                    let mut number = None;
                    while let Some(digit) = letters.peek().and_then(|digit| digit.to_digit(10))
                        && let longer = number.unwrap_or(0usize).saturating_mul(10).saturating_add(digit as usize)
                        && longer <= highest
                    {
                        (number, _) = (Some(longer), letters.next());
                    }
                    Piece::Reference(number.ok_or_else(|| format!("in {text:?}, $ needs a number up to {highest}"))?)
                }
                letter => Piece::Letter(letter),
            });
        }
        Ok(Self(pieces))
    }

    fn filled<'a>(&self, referred: impl Fn(usize) -> &'a str) -> String {
        let mut text = String::new();
        for piece in &self.0 {
            match *piece {
                Piece::Letter(letter) => text.push(letter),
                Piece::Reference(index) => text.push_str(referred(index)),
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const SITE: &str = r"
        RULE:[2:$1@$0](rm@HOME)s/.*/yarn/
        RULE:[1:$1@$0](.*@CORP\.TEST)s/@.*///L
        RULE:[2:$1;$2](.*;admin)s/^(.)[^;]*;admin$/$1_admin/
        RULE:[1:$1@$0](.*@DOTS)s/\.|@DOTS//g RULE:[1:$1@$0](.*@RAW)
        DEFAULT";

    fn user(name: &str, keeps_realms: bool) -> Option<String> {
        NameRules::parse(SITE, keeps_realms).unwrap().user(name, "HOME").ok()
    }

    #[test]
    fn the_first_rule_that_applies_decides() {
        for (name, expected) in [
            ("rm/one@HOME", Some("yarn")),
            ("xrm/one@HOME", Some("xrm")),
            ("Ada@CORP.TEST", Some("ada")),
            ("ada@CORP.TEST.EVIL", None),
            ("ada/admin@ELSE", Some("a_admin")),
            ("a.d.a@DOTS", Some("ada")),
            ("ada@RAW", None),
            ("ada", Some("ada")),
            ("a/b/c@HOME", None),
        ] {
            assert_eq!(user(name, false).as_deref(), expected, "{name}");
        }
        assert_eq!(user("ada@ELSE", true).unwrap(), "ada@ELSE");
    }

    #[test]
    fn a_bad_rule_is_quoted() {
        for rule in ["RULE:[1:$2]", "RULE:[1:$1]([)", "RULE:[1:$1]s/a/$1/", "RULE:[1:$]", "default"] {
            let error = NameRules::parse(&format!("DEFAULT\n{rule}\nDEFAULT"), false).unwrap_err();
            assert!(error.to_string().contains(rule), "{error}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 64, ..Config::default() })]

        #[test]
        fn by_default_only_the_home_realm_has_users(first in "[a-z.]{1,5}", host in "(/[a-z]{1,3})?", realm in "HOME|H|HOME2") {
            let user = NameRules::parse("DEFAULT", false).unwrap().user(&format!("{first}{host}@{realm}"), "HOME");
            prop_assert_eq!(user.ok(), (realm == "HOME").then_some(first));
        }

        #[test]
        fn any_rules_give_a_simple_name_or_a_refusal(
            rules in r"(RULE:\[[0-2]:(\$[0-2]|[a@]){0,3}\](\((\.\*|a)\))?(s/(\(a\)|@\.\*)?/(\$[01]|\\|b)?/g?)?(/L)? ){1,3}",
            name in "[aé]{0,2}(/a){0,2}(@H)?",
        ) {
            if let Ok(user) = NameRules::parse(&rules, false).and_then(|rules| rules.user(&name, "H")) {
                prop_assert!(!user.contains(['/', '@']));
            }
        }
    }
}
