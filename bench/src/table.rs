//! Figures, and the table that sets the two products' side by side.

use std::fmt;

use heddle_compat::Product;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Microseconds,
    Milliseconds,
    PerSecond,
    PercentOfCore,
    Megabytes,
    Count,
}

impl Unit {
    /// How many times better `value` is than `other`.
    fn advantage(self, value: f64, other: f64) -> f64 {
        if self == Self::PerSecond { value / other } else { other / value }
    }

    fn show(self, value: f64) -> String {
        let suffix = match self {
            Self::Microseconds => " µs",
            Self::Milliseconds => " ms",
            Self::PerSecond => " a second",
            Self::PercentOfCore => "% of a core",
            Self::Megabytes => " MB",
            Self::Count => return grouped(value as u64),
        };
        rounded(value) + suffix
    }
}

#[derive(Clone, Debug)]
pub struct Figure {
    /// Figures of the same work share a row.
    work: String,
    value: f64,
    unit: Unit,
    target: &'static str,
}

impl Figure {
    pub fn new(work: impl Into<String>, value: f64, unit: Unit) -> Self {
        Self { work: work.into(), value, unit, target: "" }
    }

    pub fn target(self, target: &'static str) -> Self {
        Self { target, ..self }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.work, self.unit.show(self.value))
    }
}

struct Row {
    first: Figure,
    stock: Option<f64>,
    heddle: Option<f64>,
}

#[derive(Default)]
pub struct Table(Vec<Row>);

impl Table {
    /// Keeps a product's best figure for each work.
    pub fn add(&mut self, product: Product, figure: Figure) {
        let index = self.0.iter().position(|row| row.first.work == figure.work).unwrap_or_else(|| {
            self.0.push(Row { first: figure.clone(), stock: None, heddle: None });
            self.0.len() - 1
        });
        let row = &mut self.0[index];
        let best = if product == Product::Stock { &mut row.stock } else { &mut row.heddle };
        if best.is_none_or(|best| figure.unit.advantage(figure.value, best) > 1.0) {
            *best = Some(figure.value);
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Work | Stock YARN 3.5.0 | Heddle | Ratio | Target |\n|---|--:|--:|--:|--:|")?;
        for Row { first: Figure { work, unit, target, .. }, stock, heddle } in &self.0 {
            let ratio = heddle.zip(*stock).map(|(heddle, stock)| rounded(unit.advantage(heddle, stock)) + "x");
            let [stock, heddle] = [stock, heddle].map(|value| value.map_or_else(String::new, |value| unit.show(value)));
            writeln!(f, "| {work} | {stock} | {heddle} | {} | {target} |", ratio.unwrap_or_default())?;
        }
        Ok(())
    }
}

fn rounded(value: f64) -> String {
    match value {
        100.0.. => grouped(value.round() as u64),
        1.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

/// With commas between the thousands.
pub fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heddle_is_compared_with_stocks_best_in_the_direction_of_the_unit() {
        let mut table = Table::default();
        for (product, value) in [(Product::Stock, 50.0), (Product::Stock, 2000.0), (Product::Heddle, 5.0)] {
            table.add(product, Figure::new("cost", value, Unit::Microseconds).target("10x"));
            table.add(product, Figure::new("rate", value * 10.0, Unit::PerSecond));
        }
        let text = table.to_string();
        let rows: Vec<_> = text.lines().skip(2).collect();
        assert_eq!(
            rows,
            ["| cost | 50.0 µs | 5.0 µs | 10.0x | 10x |", "| rate | 20,000 a second | 50.0 a second | 0.00x |  |"]
        );
    }
}
