//! The chart of ratios: for each row with a target, a dot for each case on a logarithmic axis.

use super::{Line, TARGETS};

const TICKS: [f64; 8] = [0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0];
const AXIS: (f64, f64) = (0.2, 64.0);
const LEFT: f64 = 160.0;
const RIGHT: f64 = 740.0;
const TOP: f64 = 60.0;
const PITCH: f64 = 22.0;
const MET: &str = "#1f6feb";
const MISSED: &str = "#d1620a";

pub(super) fn draw(lines: &[Line]) -> String {
    let bottom = TOP + PITCH * TARGETS.len() as f64;
    let mut shapes = vec![
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        text(
            12.0,
            22.0,
            "start",
            r#"<tspan font-weight="bold">Ferry's speed as a multiple of the best peer's</tspan>"#,
        ),
        text(
            12.0,
            42.0,
            "start",
            "A dot for each case, orange if it misses the row's target, which is the black mark",
        ),
    ];
    for tick in TICKS {
        let colour = if tick == 1.0 { "#888" } else { "#e4e4e4" };
        shapes.push(upright(x(tick), TOP, bottom, colour));
        shapes.push(text(x(tick), bottom + 16.0, "middle", &format!("{tick}×")));
    }
    for (index, (row, target)) in TARGETS.iter().enumerate() {
        let y = TOP + PITCH * (index as f64 + 0.5);
        shapes.push(text(LEFT - 10.0, y + 4.0, "end", row));
        shapes.push(upright(x(*target), y - 8.0, y + 8.0, "black"));
        for ratio in lines.iter().filter(|line| line.row() == *row).filter_map(Line::ratio) {
            let (x, colour) = (x(ratio), if ratio < *target { MISSED } else { MET });
            shapes.push(format!(
                r#"<circle cx="{x:.1}" cy="{y}" r="5" fill="{colour}" opacity="0.75"/>"#
            ));
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"760\" height=\"{}\" \
         font-family=\"sans-serif\" font-size=\"13\">\n{}\n</svg>\n",
        bottom + 28.0,
        shapes.join("\n"),
    )
}

fn x(ratio: f64) -> f64 {
    let (low, high) = AXIS;
    LEFT + (RIGHT - LEFT) * (ratio.clamp(low, high) / low).log(high / low)
}

fn upright(x: f64, from: f64, to: f64, colour: &str) -> String {
    format!(r#"<path d="M{x:.1} {from}V{to}" stroke="{colour}" stroke-width="1.5"/>"#)
}

fn text(x: f64, y: f64, anchor: &str, content: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y}" text-anchor="{anchor}">{content}</text>"#)
}
