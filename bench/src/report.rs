//! Markdown tables, and the chart.

use itertools::Itertools;

/// The columns of a table in which some rows have targets.
pub const GOALS: &[&str] = &["", "Measured", "Floor", "Goal"];

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let sorted = samples.into_iter().sorted_by(f64::total_cmp).collect_vec();
    sorted[sorted.len() / 2]
}

/// Starts a table.
pub fn header(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// Prints a row, with three or more digits of each number.
pub fn row(name: &str, numbers: &[f64]) {
    let show = |number: &f64| format!("{number:.*}", (2.0 - number.log10().floor()).clamp(0.0, 3.0) as usize);
    println!("| {name} | {} |", numbers.iter().map(show).join(" | "));
}

/// How many times better xgsi is than the best peer, by each measure.
#[derive(Default)]
pub struct Chart(Vec<(&'static str, f64)>);

impl Chart {
    /// `costs` are lower when better, and xgsi's comes first. Gives the ratio.
    pub fn compare(&mut self, measure: &'static str, costs: impl IntoIterator<Item = f64>) -> f64 {
        let costs = costs.into_iter().collect_vec();
        let ratio = costs[1..].iter().copied().fold(f64::INFINITY, f64::min) / costs[0];
        self.0.push((measure, ratio));
        ratio
    }

    pub fn svg(&self) -> String {
        let (scale, height) = (380.0 / self.0.iter().map(|bar| bar.1).fold(1.0, f64::max), self.0.len() * 28 + 70);
        let bars = self.0.iter().enumerate().map(|(at, (measure, ratio))| {
            let (top, width) = (40 + at * 28, ratio * scale);
            let (baseline, end) = (top + 14, 236.0 + width);
            format!(
                r##"<text x="222" y="{baseline}" text-anchor="end">{measure}</text><rect x="230" y="{top}" width="{width:.0}" height="19" fill="#3670b0"/><text x="{end:.0}" y="{baseline}">{ratio:.1}x</text>"##
            )
        });
        let (peer, bottom) = (230.0 + scale, height - 28);
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="670" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/><text x="230" y="24" font-weight="bold">Times better than the best peer</text>
{}
<path d="M{peer:.0} 34V{bottom}" stroke="#222" stroke-dasharray="3"/><text x="{peer:.0}" y="{}" text-anchor="middle">best peer</text>
</svg>
"##,
            bars.format("\n"),
            bottom + 16
        )
    }
}
