//! Draws the README's chart: tinkey's rate as a ratio to the fastest peer's, on a logarithmic scale.

use tinkey_engine::Features;

const TITLE: &str =
    "tinkey's rate as a ratio to the fastest of OpenSSL 4, aws-lc-rs and libsecp256k1, on one core";
/// The colour of each CPU path's bars.
const COLOURS: [&str; 2] = ["steelblue", "peru"];
const BAR: usize = 14;
const GAP: usize = 10;
const TOP: usize = 76;
/// Where a ratio of 1 lies, and how far a factor of two reaches.
const EVEN: f64 = 330.0;
const OCTAVE: f64 = 70.0;

/// An SVG picture. Each row has a label, and a ratio for each of `paths`.
pub fn svg(paths: &[Features], rows: &[(String, Vec<f64>)]) -> String {
    let row_height = BAR * paths.len() + GAP;
    let bottom = TOP + row_height * rows.len();
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{}" font-family="sans-serif" font-size="13">"#,
            bottom + GAP
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        format!(r#"<text x="10" y="20" font-weight="bold">{TITLE}</text>"#),
    ];
    for ((path, colour), x) in paths.iter().zip(COLOURS).zip((10..).step_by(140)) {
        lines.push(bar(x.into(), (x + 14).into(), 40, colour));
        lines.push(text((x + 20).into(), 40, &format!("{} path", path.name())));
    }
    for tick in [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0] {
        let (x, colour) = (place(tick), if tick == 1.0 { "black" } else { "gainsboro" });
        lines.push(format!(r#"<path d="M{x} {TOP}V{bottom}" stroke="{colour}"/>"#));
        lines.push(format!(r#"<text x="{x}" y="{}" text-anchor="middle">{tick}×</text>"#, TOP - 6));
    }
    for ((label, ratios), top) in rows.iter().zip((TOP..).step_by(row_height)) {
        lines.push(text(10.0, top + row_height / 2, label));
        let middles = (top + (GAP + BAR) / 2..).step_by(BAR);
        for ((&ratio, colour), y) in ratios.iter().zip(COLOURS).zip(middles) {
            lines.push(bar(EVEN, place(ratio), y, colour));
            lines.push(text(place(ratio).max(EVEN) + 6.0, y, &format!("{ratio:.2}")));
        }
    }
    lines.join("\n") + "\n</svg>\n"
}

/// How far from the left a ratio lies. A bar that would leave the picture is cut short.
fn place(ratio: f64) -> f64 {
    (EVEN + OCTAVE * ratio.log2().clamp(-2.75, 4.25)).round()
}

fn bar(from: f64, to: f64, middle: usize, colour: &str) -> String {
    format!(r#"<path d="M{from} {middle}H{to}" stroke="{colour}" stroke-width="{}"/>"#, BAR - 2)
}

fn text(x: f64, middle: usize, words: &str) -> String {
    format!(r#"<text x="{x}" y="{}">{words}</text>"#, middle + 4)
}
