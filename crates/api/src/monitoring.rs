//! What monitoring systems read from either daemon: Prometheus series and Hadoop's `/jmx`.

use std::fmt::{Display, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use heddle_model::fits_wildcards;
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
        self.begin(name, help, if name.ends_with("_total") { "counter" } else { "gauge" })
    }

    fn begin(&mut self, name: &'static str, help: &str, kind: &str) -> &mut Self {
        self.family = name;
        self.text.extend(["# HELP ", name, " ", help, "\n# TYPE ", name, " ", kind, "\n"]);
        self
    }

    /// Adds one series to the family that was begun last.
    pub fn series(&mut self, labels: &[(&str, &str)], value: impl Display) -> &mut Self {
        self.sample("", labels, value)
    }

    /// A whole family of histograms, each under its value of the label `operation`.
    pub fn histograms(&mut self, name: &'static str, help: &str, members: &[(&str, &Histogram)]) {
        self.begin(name, help, "histogram");
        for (operation, histogram) in members {
            let (label, mut count) = (("operation", *operation), 0);
            let bounds = BOUNDS_IN_MICROSECONDS.iter().map(|bound| (*bound as f64 / 1e6).to_string());
            for (bound, bucket) in bounds.chain(["+Inf".to_owned()]).zip(&histogram.buckets) {
                count += bucket.load(Ordering::Relaxed);
                self.sample("_bucket", &[label, ("le", &bound)], count);
            }
            self.sample("_sum", &[label], histogram.nanoseconds.load(Ordering::Relaxed) as f64 / 1e9);
            self.sample("_count", &[label], count);
        }
    }

    fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) -> &mut Self {
        self.text.extend([self.family, suffix]);
        for (index, (name, text)) in labels.iter().enumerate() {
            self.text.extend([if index == 0 { "{" } else { "," }, name, "=\""]);
            for character in text.chars() {
                match character {
                    '\\' | '"' => self.text.extend(['\\', character]),
                    '\n' => self.text.push_str(r"\n"),
                    _ => self.text.push(character),
                }
            }
            self.text.push('"');
        }
        let close = if labels.is_empty() { "" } else { "}" };
        writeln!(self.text, "{close} {value}").expect("a string takes any text");
        self
    }

    pub fn finish(self) -> String {
        self.text
    }
}

/// From a call that only the core answers, to a download of a large archive.
const BOUNDS_IN_MICROSECONDS: [u64; 16] = [
    10,
    30,
    100,
    300,
    1000,
    3000,
    10_000,
    30_000,
    100_000,
    300_000,
    1_000_000,
    3_000_000,
    10_000_000,
    30_000_000,
    100_000_000,
    300_000_000,
];

/// How long an operation takes. A measurement costs two readings of the clock and two atomic additions.
#[derive(Debug, Default)]
pub struct Histogram {
    /// Each counts only what the one before does not.
    buckets: [AtomicU64; BOUNDS_IN_MICROSECONDS.len() + 1],
    nanoseconds: AtomicU64,
}

impl Histogram {
    pub const fn new() -> Self {
        Self { buckets: [const { AtomicU64::new(0) }; _], nanoseconds: AtomicU64::new(0) }
    }

    /// Measures until the timer is dropped.
    pub fn start(&self) -> Timer<'_> {
        Timer { histogram: self, began: Instant::now() }
    }

    fn observe(&self, time: Duration) {
        let nanoseconds = u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let bucket = BOUNDS_IN_MICROSECONDS.partition_point(|bound| bound * 1000 < nanoseconds);
        self.buckets[bucket].fetch_add(1, Ordering::Relaxed);
        self.nanoseconds.fetch_add(nanoseconds, Ordering::Relaxed);
    }
}

#[must_use]
pub struct Timer<'a> {
    histogram: &'a Histogram,
    began: Instant,
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.histogram.observe(self.began.elapsed());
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
        let has_all = wanted.iter().all(|part| properties.split(',').any(|property| fits_wildcards(part, property)));
        if !(fits_wildcards(domain, "Hadoop") && is_complete && has_all) {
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
    fn a_bucket_counts_all_up_to_its_bound() {
        let (histogram, mut exposition) = (Histogram::new(), Exposition::default());
        for microseconds in [10, 11, 1_000_000_000] {
            histogram.observe(Duration::from_micros(microseconds));
        }
        exposition.histograms("t", "Time.", &[("a", &histogram)]);
        let text = exposition.finish();
        for (series, value) in [
            (r#"t_bucket{operation="a",le="0.00001"}"#, "1"),
            (r#"t_bucket{operation="a",le="300"}"#, "2"),
            (r#"t_bucket{operation="a",le="+Inf"}"#, "3"),
            (r#"t_sum{operation="a"}"#, "1000.000021"),
            (r#"t_count{operation="a"}"#, "3"),
        ] {
            assert!(text.contains(&format!("{series} {value}\n")), "no {series} {value} in {text}");
        }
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
