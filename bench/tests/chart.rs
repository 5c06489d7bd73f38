//! Draws the chart of `docs/performance.md` from its table, so that the figures stand in one place.

use std::fmt::Write;
use std::path::Path;

const LEFT: f64 = 16.0;
/// The axis is logarithmic, from 1x to 1,000x.
const DECADE: f64 = 220.0;
const DECADES: u32 = 3;
const TOP: usize = 56;
const ROW: usize = 38;

struct Bar<'a> {
    work: &'a str,
    ratio: f64,
    target: f64,
}

/// `1,200x` or `**6.9x**`.
fn times(cell: &str) -> Option<f64> {
    cell.trim_matches('*').strip_suffix('x')?.replace(',', "").parse().ok()
}

/// The rows that have a ratio, and a target of at least 8x.
fn bars(page: &str) -> Vec<Bar<'_>> {
    let rows = page.lines().filter_map(|line| match line.split('|').map(str::trim).collect::<Vec<_>>()[..] {
        ["", work, _, _, _, ratio, target, ""] => Some(Bar { work, ratio: times(ratio)?, target: times(target)? }),
        _ => None,
    });
    rows.filter(|bar| bar.target >= 8.0).collect()
}

fn place(ratio: f64) -> f64 {
    (LEFT + DECADE * ratio.log10().clamp(0.0, DECADES.into())).round()
}

fn draw(bars: &[Bar]) -> Result<String, std::fmt::Error> {
    let bottom = TOP + ROW * bars.len();
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{}" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{LEFT}" y="24" font-size="15" font-weight="bold">How many times better Heddle is than stock YARN</text>
<text x="{LEFT}" y="42">The black mark is the target. The scale is logarithmic.</text>
"##,
        bottom + 28
    );
    for ratio in (0..=DECADES).map(|power| 10u32.pow(power)) {
        let x = place(ratio.into());
        writeln!(svg, r##"<path d="M{x} {TOP}V{}" stroke="#ddd"/>"##, bottom + 4)?;
        writeln!(svg, r#"<text x="{x}" y="{}" text-anchor="middle">{ratio}x</text>"#, bottom + 20)?;
    }
    for (Bar { work, ratio, target }, y) in bars.iter().zip((TOP..).step_by(ROW)) {
        let work = work.replace('`', "").replace('&', "&amp;").replace('<', "&lt;");
        let (end, mark, colour) = (place(*ratio), place(*target), if ratio < target { "#d55e00" } else { "#0072b2" });
        writeln!(svg, r#"<text x="{LEFT}" y="{}">{work}</text>"#, y + 14)?;
        writeln!(svg, r#"<rect x="{LEFT}" y="{}" width="{}" height="13" fill="{colour}"/>"#, y + 19, end - LEFT)?;
        writeln!(svg, r##"<path d="M{mark} {}v17" stroke="#000" stroke-width="2"/>"##, y + 17)?;
        writeln!(svg, r#"<text x="{}" y="{}" font-weight="bold">{ratio}x</text>"#, end.max(mark) + 6.0, y + 30)?;
    }
    Ok(svg + "</svg>\n")
}

#[test]
fn the_chart_shows_the_table() -> anyhow::Result<()> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    let (page, chart) = (std::fs::read_to_string(docs.join("performance.md"))?, docs.join("performance.svg"));
    let bars = bars(&page);
    assert!(bars.len() >= 10, "only {} rows of the table were understood", bars.len());
    if std::env::var_os("HEDDLE_WRITE_DOCS").is_some() {
        std::fs::write(&chart, draw(&bars)?)?;
    }
    assert!(std::fs::read_to_string(chart)? == draw(&bars)?, "the chart is out of date; run with HEDDLE_WRITE_DOCS=1");
    Ok(())
}
