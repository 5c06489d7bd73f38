//! Why a Yarnfile is refused.

/// One wrong field. The whole spec is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct SpecFault {
    /// Such as `components[master].resource.memory`.
    pub field: String,
    pub problem: String,
}

impl SpecFault {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into() }
    }

    /// The same fault, seen from the part of the spec that holds the field.
    pub fn within(self, parent: &str) -> Self {
        Self { field: format!("{parent}.{}", self.field), ..self }
    }

    /// The same fault, as one of the named component's.
    pub fn within_component(self, name: &str) -> Self {
        self.within(&format!("components[{name}]"))
    }
}

/// Refuses `field` with `problem` unless `holds`.
pub(super) fn require(holds: bool, field: &str, problem: impl Into<String>) -> Result<(), SpecFault> {
    if holds { Ok(()) } else { Err(SpecFault::new(field, problem)) }
}

/// "; did you mean X?" when one of `known` is close to `word`, and otherwise nothing.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let furthest = (word.len() / 4).clamp(1, 3);
    // Measuring takes the product of the lengths, so what cannot be close is not measured.
    let length = word.chars().count();
    let plausible = known.into_iter().filter(|candidate| candidate.chars().count().abs_diff(length) <= furthest);
    match plausible.map(|candidate| (strsim::damerau_levenshtein(word, candidate), candidate)).min() {
        Some((distance, closest)) if distance <= furthest => format!("; did you mean {closest}?"),
        _ => String::new(),
    }
}
