//! Draws the README's chart: tinkey's rate as a ratio to OpenSSL's, on a logarithmic scale.

const ROW: usize = 24;
const TOP: usize = 52;
/// Where a ratio of 1 lies, and how far a factor of two reaches.
const EVEN: f64 = 330.0;
const OCTAVE: f64 = 60.0;

/// An SVG picture with one bar for each label and ratio.
pub fn svg(title: &str, bars: &[(String, f64)]) -> String {
    let bottom = TOP + ROW * bars.len();
    let x = |ratio: f64| (EVEN + OCTAVE * ratio.log2().clamp(-2.0, 5.0)).round();
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{}" font-family="sans-serif" font-size="13">"#,
            bottom + 12
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        format!(r#"<text x="10" y="20" font-weight="bold">{title}</text>"#),
    ];
    for tick in [0.5, 1.0, 2.0, 4.0, 8.0, 16.0] {
        let (x, colour) = (x(tick), if tick == 1.0 { "black" } else { "gainsboro" });
        lines.push(format!(r#"<path d="M{x} {TOP}V{bottom}" stroke="{colour}"/>"#));
        lines.push(format!(r#"<text x="{x}" y="{}" text-anchor="middle">{tick}×</text>"#, TOP - 6));
    }
    for (row, (label, ratio)) in bars.iter().enumerate() {
        let (y, end) = (TOP + ROW * row + ROW / 2, x(*ratio));
        let colour = if *ratio < 1.0 { "peru" } else { "steelblue" };
        lines.push(format!(r#"<path d="M{EVEN} {y}H{end}" stroke="{colour}" stroke-width="16"/>"#));
        lines.push(format!(r#"<text x="10" y="{}">{label}</text>"#, y + 4));
        lines.push(format!(r#"<text x="{}" y="{}">{ratio:.2}</text>"#, end.max(EVEN) + 6.0, y + 4));
    }
    lines.join("\n") + "\n</svg>\n"
}
