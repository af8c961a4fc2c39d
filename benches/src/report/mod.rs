//! Writes measured figures into the performance page, and draws its chart from them.

mod chart;

use std::path::Path;
use std::{fs, io};

use crate::Case;
use crate::comparison::Comparison;

const BEGIN: &str = "<!-- compare: begin -->\n";
const END: &str = "<!-- compare: end -->";
const HEADER: &str = "| Row | Case | Ferry | Best peer | Its figure | Ratio | Target |\n\
                      |---|---|--:|---|--:|--:|--:|\n";

/// The ratio that each row aims for.
const TARGETS: &[(&str, f64)] = &[
    ("batch/busy", 3.0),
    ("batch/by-hand", 1.0),
    ("batch/idle", 5.0),
    ("batch/latency", 1.0),
    ("lanes/hot", 4.0),
    ("lanes/sparse", 7.0),
    ("wal/busy", 2.5),
    ("wal/light", 1.5),
    ("wal/alone", 1.0),
    ("wal/replay", 0.5),
    ("embedded/commit", 5.0),
    ("embedded/project", 3.0),
    ("embedded/retention", 0.8),
    ("postgres/hot", 15.0),
    ("postgres/spread", 3.0),
    ("postgres/contended", 5.0),
    ("http/write", 0.4),
];

/// Puts one case's figures into the table in `page`, and redraws the chart beside it. The other
/// cases keep their lines, so that rows can be measured one at a time.
pub fn publish(page: &Path, case: &Case, comparison: &Comparison) -> io::Result<()> {
    let order: Vec<String> = crate::cases().iter().map(Case::path).collect();
    let (text, lines) = merge(&fs::read_to_string(page)?, Line::new(case, comparison), &order)
        .ok_or_else(|| io::Error::other(format!("{} has no {END}", page.display())))?;
    fs::write(page.with_extension("svg"), chart::draw(&lines))?;
    fs::write(page, text)
}

fn merge(page: &str, new: Line, order: &[String]) -> Option<(String, Vec<Line>)> {
    let (before, rest) = page.split_once(BEGIN)?;
    let (table, after) = rest.split_once(END)?;
    let mut lines: Vec<Line> = table.lines().skip(2).filter_map(Line::parse).collect();
    lines.retain(|line| line.path() != new.path());
    lines.push(new);
    lines.sort_by_key(|line| order.iter().position(|path| *path == line.path()));
    let table: String = lines.iter().map(|line| format!("| {} |\n", line.0.join(" | "))).collect();
    Some((format!("{before}{BEGIN}{HEADER}{table}{END}{after}"), lines))
}

/// The cells of one line of the table.
#[derive(Debug)]
struct Line([String; 7]);

impl Line {
    fn new(case: &Case, comparison: &Comparison) -> Self {
        let peer = comparison.best_peer.as_ref();
        let (ratio, target) = (comparison.ratio(), target(case.row));
        let verdict = match ratio.zip(target) {
            Some((ratio, target)) if ratio < target => format!("{target}×, **missed**"),
            Some((_, target)) => format!("{target}×"),
            None => String::new(),
        };
        Self([
            format!("`{}`", case.row),
            case.name.clone(),
            comparison.ours.to_string(),
            peer.map(|(name, _)| name.clone()).unwrap_or_default(),
            peer.map(|(_, figure)| figure.to_string()).unwrap_or_default(),
            ratio.map(|ratio| format!("{ratio:.2}×")).unwrap_or_default(),
            verdict,
        ])
    }

    fn parse(line: &str) -> Option<Self> {
        let cells = line.strip_prefix('|')?.strip_suffix('|')?.split('|');
        cells.map(|cell| cell.trim().to_owned()).collect::<Vec<_>>().try_into().ok().map(Self)
    }

    fn row(&self) -> &str {
        self.0[0].trim_matches('`')
    }

    fn path(&self) -> String {
        format!("{}/{}", self.row(), self.0[1])
    }

    fn ratio(&self) -> Option<f64> {
        self.0[5].strip_suffix('×')?.parse().ok()
    }
}

fn target(row: &str) -> Option<f64> {
    TARGETS.iter().find(|(name, _)| *name == row).map(|(_, target)| *target)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Figure;

    fn line(row: &'static str, name: &str, ours: f64) -> Line {
        let best_peer = Some(("peer".to_owned(), Figure::Rate(100.0)));
        let case = Case::new(row, name, Duration::ZERO, |_| unreachable!());
        Line::new(&case, &Comparison { ours: Figure::Rate(ours), best_peer })
    }

    #[test]
    fn a_new_figure_replaces_only_its_own_line() {
        let order = ["batch/busy/a", "wal/busy/b"].map(String::from);
        let mut page = format!("above\n{BEGIN}{END}\nbelow");
        for new in [
            line("wal/busy", "b", 900.0),
            line("batch/busy", "a", 1.0),
            line("batch/busy", "a", 200.0),
        ] {
            page = merge(&page, new, &order).unwrap().0;
        }
        let table = "| `batch/busy` | a | 200 /s | peer | 100 /s | 2.00× | 3×, **missed** |\n\
                     | `wal/busy` | b | 900 /s | peer | 100 /s | 9.00× | 2.5× |\n";
        assert_eq!(page, format!("above\n{BEGIN}{HEADER}{table}{END}\nbelow"));
    }
}
