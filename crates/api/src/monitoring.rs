//! What monitoring systems read from either daemon: Prometheus series and Hadoop's `/jmx`.

use std::fmt::{Display, Write};

use serde::Deserialize;
use serde_json::{Value, json};

/// A Prometheus text exposition. Every value is derived when it is asked for, so there is no registry.
#[derive(Debug, Default)]
pub struct Exposition {
    text: String,
    family: &'static str,
}

impl Exposition {
    pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

    /// Begins a family of gauges, or of counters if the name ends in `_total`.
    pub fn family(&mut self, name: &'static str, help: &str) -> &mut Self {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.family = name;
        self.text.extend(["# HELP ", name, " ", help, "\n# TYPE ", name, " ", kind, "\n"]);
        self
    }

    /// Adds one series to the family that was begun last.
    pub fn series(&mut self, labels: &[(&str, &str)], value: impl Display) -> &mut Self {
        self.text.push_str(self.family);
        for (index, (name, text)) in labels.iter().enumerate() {
            let text = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            self.text.extend([if index == 0 { "{" } else { "," }, name, "=\"", &text, "\""]);
        }
        let close = if labels.is_empty() { "" } else { "}" };
        writeln!(self.text, "{close} {value}").expect("a string takes any text");
        self
    }

    pub fn finish(self) -> String {
        self.text
    }
}

/// The query of `/jmx`.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct BeanQuery {
    /// A pattern of Java's `ObjectName`.
    qry: Option<String>,
    /// `PATTERN::ATTRIBUTE`.
    get: Option<String>,
}

impl BeanQuery {
    fn parts(&self) -> (&str, Option<&str>) {
        match self.get.as_deref().and_then(|get| get.split_once("::")) {
            Some((pattern, attribute)) => (pattern, Some(attribute)),
            None => (self.qry.as_deref().unwrap_or("*:*"), None),
        }
    }

    /// The bean `Hadoop:service=SERVICE,name=NAME`, if the query asks for it.
    pub fn bean(&self, service: &str, name: &str, attributes: impl FnOnce() -> Value) -> Option<Value> {
        let (pattern, attribute) = self.parts();
        let properties = format!("service={service},name={name}");
        let (domain, wanted) = pattern.split_once(':')?;
        let wanted: Vec<_> = wanted.split(',').filter(|part| *part != "*").collect();
        // Order does not matter, and a lone `*` allows further properties.
        let is_complete =
            pattern.split([':', ',']).skip(1).any(|part| part == "*") || wanted.len() == properties.split(',').count();
        let has_all = wanted.iter().all(|part| properties.split(',').any(|property| fits(part, property)));
        if !(fits(domain, "Hadoop") && is_complete && has_all) {
            return None;
        }
        let mut bean = attributes();
        if let Some(attribute) = attribute {
            bean = json!({attribute: bean.get(attribute)?});
        }
        bean["name"] = format!("Hadoop:{properties}").into();
        bean["modelerType"] = name.into();
        Some(bean)
    }
}

/// Whether `text` fits a pattern in which `*` stands for any text.
fn fits(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(rest) = pieces.next().and_then(|first| text.strip_prefix(first)) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)).is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_inside_its_quotes() {
        let mut exposition = Exposition::default();
        exposition.family("jobs_total", "Jobs.").series(&[("queue", "a\"} 9\n\\")], 1).series(&[], 2);
        let expected = "# HELP jobs_total Jobs.\n# TYPE jobs_total counter\njobs_total{queue=\"a\\\"} 9\\n\\\\\"} 1\njobs_total 2\n";
        assert_eq!(exposition.finish(), expected);
    }

    #[test]
    fn patterns_select_beans_as_java_does() {
        for (pattern, selected) in [
            ("Hadoop:*", true),
            ("Hadoop:name=QueueMetrics,q0=root,service=ResourceManager", true),
            ("Hadoop:service=ResourceManager,name=QueueMetrics,*", true),
            ("*:service=Res*Man*r,name=Queue*,q0=*", true),
            ("Hadoop:service=ResourceManager,name=QueueMetrics", false),
            ("Hadoop:service=ResourceManager,name=QueueMetrics,q0=roo", false),
            ("java.lang:*", false),
        ] {
            let query = BeanQuery { qry: Some(pattern.to_owned()), get: None };
            assert_eq!(
                query.bean("ResourceManager", "QueueMetrics,q0=root", || json!({})).is_some(),
                selected,
                "{pattern}"
            );
        }
    }
}
