//! Placement constraints: affinity, anti-affinity and cardinality over the tags of containers.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use heddle_model::{ApplicationId, Constraint, Refusal, RefusalKind, Scope, Target, Timestamp};

use super::intake::check_name;
use super::tags::Site;
use crate::index::Key;
use crate::node::Node;
use crate::{MAXIMUM_TAGS, Scheduler};

/// A constraint, checked and with its namespaces resolved.
#[derive(Debug)]
pub(crate) enum Condition {
    Count {
        scope: Scope,
        whose: Whose,
        tag: Arc<str>,
        minimum: u32,
        maximum: u32,
    },
    Host(Arc<str>),
    All(Vec<Condition>),
    /// Each alternative counts once the demand has waited so long.
    Any(Vec<(Condition, Duration)>),
}

#[derive(Clone, Debug)]
pub(crate) enum Whose {
    Application(ApplicationId),
    AllBut(ApplicationId),
    All,
    Tagged(String),
}

/// What a sleeping demand's constraint depends on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    /// The containers with this tag: one application's, or under `None` anybody's.
    Containers(Arc<str>, Option<ApplicationId>),
    Applications(String),
}

struct Compiler {
    application: ApplicationId,
    label: Option<Arc<str>>,
    terms: usize,
}

fn invalid(problem: impl fmt::Display) -> Refusal {
    RefusalKind::InvalidAsk.because(format!("the placement constraint {problem}"))
}

impl Compiler {
    fn count_term(&mut self) -> Result<(), Refusal> {
        self.terms += 1;
        if self.terms > MAXIMUM_TAGS {
            Err(invalid(format!("has more than {MAXIMUM_TAGS} terms and tags")))
        } else {
            Ok(())
        }
    }

    fn compile(&mut self, constraint: &Constraint) -> Result<Condition, Refusal> {
        self.count_term()?;
        match constraint {
            Constraint::Single { minimum, maximum, .. } if minimum > maximum => {
                Err(invalid(format!("wants at least {minimum} containers but at most {maximum}")))
            }
            Constraint::Single { scope, targets, minimum, maximum } => {
                let mut all = Vec::new();
                targets.iter().try_for_each(|target| self.target(target, *scope, (*minimum, *maximum), &mut all))?;
                Ok(Condition::all(all))
            }
            Constraint::And(parts) => {
                parts.iter().map(|it| self.compile(it)).collect::<Result<_, _>>().map(Condition::all)
            }
            Constraint::Or(parts) => self.alternatives(parts.iter().map(|part| (part, Duration::ZERO))),
            Constraint::DelayedOr(parts) => self.alternatives(parts.iter().map(|(part, delay)| (part, *delay))),
        }
    }

    fn alternatives<'a>(
        &mut self,
        parts: impl Iterator<Item = (&'a Constraint, Duration)>,
    ) -> Result<Condition, Refusal> {
        let (mut any, mut start) = (Vec::new(), Duration::ZERO);
        for (part, delay) in parts {
            any.push((self.compile(part)?, start));
            start = start.saturating_add(delay);
        }
        if any.is_empty() { Err(invalid("has an OR with no alternatives")) } else { Ok(Condition::Any(any)) }
    }

    fn target(
        &mut self,
        target: &Target,
        scope: Scope,
        range: (u32, u32),
        all: &mut Vec<Condition>,
    ) -> Result<(), Refusal> {
        let (minimum, maximum) = range;
        self.count_term()?;
        match target {
            Target::Tags { tags, .. } if tags.is_empty() => return Err(invalid("has a target with no tags")),
            Target::Tags { namespace, tags } => {
                let whose = self.namespace(namespace)?;
                for tag in tags {
                    self.count_term()?;
                    check_name("tag", tag)?;
                    all.push(Condition::Count { scope, whose: whose.clone(), tag: tag.clone(), minimum, maximum });
                }
            }
            Target::Host(host) if scope == Scope::Node && minimum > 0 => all.push(Condition::Host(host.clone())),
            Target::Host(host) => return Err(invalid(format!("may only require host {host:?}, with node scope"))),
            Target::Partition(label) => {
                if let Some(other) = self.label.replace(label.clone()).filter(|other| other != label) {
                    return Err(invalid(format!("names two partitions, {other:?} and {label:?}")));
                }
            }
            Target::NodeAttribute { name, .. } => {
                let message = format!("node attributes such as {name:?} are not supported: use a node label");
                return Err(RefusalKind::Unsupported.because(message));
            }
        }
        Ok(())
    }

    fn namespace(&self, text: &str) -> Result<Whose, Refusal> {
        check_name("namespace", text)?;
        match text.split_once('/').unwrap_or((text, "")) {
            ("" | "self", "") => Ok(Whose::Application(self.application)),
            ("not-self", "") => Ok(Whose::AllBut(self.application)),
            ("all", "") => Ok(Whose::All),
            ("app-id", id) => id.parse().map(Whose::Application).map_err(|error| invalid(format!("is wrong: {error}"))),
            ("app-tag", tag) if !tag.is_empty() => Ok(Whose::Tagged(tag.to_owned())),
            _ => Err(invalid(format!("has the namespace {text:?}, not self, not-self, all, app-id/ID or app-tag/TAG"))),
        }
    }
}

impl Condition {
    /// The condition on nodes, if there is one, and the label that the constraint names, if it does.
    pub fn compile(
        constraint: &Constraint,
        application: ApplicationId,
    ) -> Result<(Option<Self>, Option<Arc<str>>), Refusal> {
        let mut compiler = Compiler { application, label: None, terms: 0 };
        let condition =
            Some(compiler.compile(constraint)?).filter(|it| !matches!(it, Self::All(all) if all.is_empty()));
        Ok((condition, compiler.label))
    }

    fn all(parts: Vec<Self>) -> Self {
        Self::All(
            parts.into_iter().flat_map(|part| if let Self::All(inner) = part { inner } else { vec![part] }).collect(),
        )
    }

    pub fn pinned_host(&self) -> Option<&Arc<str>> {
        match self {
            Self::Host(host) => Some(host),
            Self::All(parts) => parts.iter().find_map(Self::pinned_host),
            _ => None,
        }
    }

    pub fn subjects(&self) -> Vec<Subject> {
        match self {
            Self::Count { whose: Whose::Application(id), tag, .. } => vec![Subject::Containers(tag.clone(), Some(*id))],
            Self::Count { whose: Whose::Tagged(name), tag, .. } => {
                vec![Subject::Containers(tag.clone(), None), Subject::Applications(name.clone())]
            }
            Self::Count { tag, .. } => vec![Subject::Containers(tag.clone(), None)],
            Self::Host(_) => Vec::new(),
            Self::All(parts) => parts.iter().flat_map(Self::subjects).collect(),
            Self::Any(parts) => parts.iter().flat_map(|(part, _)| part.subjects()).collect(),
        }
    }

    /// The next length of wait, beyond `waited`, at which another alternative counts.
    pub fn next_relaxation(&self, waited: Duration) -> Option<Duration> {
        match self {
            Self::Count { .. } | Self::Host(_) => None,
            Self::All(parts) => parts.iter().filter_map(|part| part.next_relaxation(waited)).min(),
            Self::Any(parts) => {
                let next = |(part, start): &(Self, Duration)| {
                    if start.as_millis() > waited.as_millis() { Some(*start) } else { part.next_relaxation(waited) }
                };
                parts.iter().filter_map(next).min()
            }
        }
    }
}

impl Scheduler {
    pub(super) fn meets(&self, condition: &Condition, node: Key<Node>, since: Timestamp) -> bool {
        match condition {
            Condition::Count { scope, whose, tag, minimum, maximum } => {
                let site =
                    if *scope == Scope::Node { Site::Node(node) } else { Site::Rack(self.nodes[node].rack.clone()) };
                let count = |application| self.tags.count(tag, &site, application);
                (*minimum..=*maximum).contains(&match whose {
                    Whose::Application(id) => count(Some(*id)),
                    Whose::AllBut(id) => count(None) - count(Some(*id)),
                    Whose::All => count(None),
                    Whose::Tagged(name) => {
                        self.tags.applications.get(name).into_iter().flatten().map(|id| count(Some(*id))).sum()
                    }
                })
            }
            Condition::Host(host) => self.nodes[node].id.host == *host,
            Condition::All(parts) => parts.iter().all(|part| self.meets(part, node, since)),
            Condition::Any(parts) => {
                parts.iter().any(|(part, start)| since + *start <= self.now && self.meets(part, node, since))
            }
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count { scope, whose, tag, minimum, maximum } => {
                match (minimum, maximum) {
                    (_, 0) => f.write_str("anti-affinity, no containers"),
                    (1, &u32::MAX) => f.write_str("affinity, a container"),
                    (_, &u32::MAX) => write!(f, "at least {minimum} containers"),
                    _ => write!(f, "{minimum} to {maximum} containers"),
                }?;
                write!(f, " tagged {tag:?} on the {}", if *scope == Scope::Node { "node" } else { "rack" })?;
                match whose {
                    Whose::Application(id) => write!(f, " from {id}"),
                    Whose::AllBut(_) => f.write_str(" from other applications"),
                    Whose::All => Ok(()),
                    Whose::Tagged(name) => write!(f, " from applications tagged {name:?}"),
                }
            }
            Self::Host(host) => write!(f, "on host {host:?}"),
            Self::All(parts) => f.write_str(&parts.iter().map(Self::to_string).collect::<Vec<_>>().join(", and ")),
            Self::Any(parts) => {
                write!(
                    f,
                    "either ({})",
                    parts.iter().map(|(part, _)| part.to_string()).collect::<Vec<_>>().join(") or (")
                )
            }
        }
    }
}
