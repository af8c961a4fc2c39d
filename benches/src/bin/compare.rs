//! Measures Ferry beside its peers.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use ferry_benches::comparison::Comparison;
use ferry_benches::{Case, report};

/// Measures Ferry beside its peers: sides interleaved, medians, a higher ratio better.
#[derive(Parser)]
struct Args {
    /// Run only the cases whose `row/case` starts with this.
    #[arg(default_value = "")]
    prefix: String,
    /// Print one JSON object a line.
    #[arg(long)]
    json: bool,
    /// How many runs each median is taken from.
    #[arg(long, default_value = "5")]
    rounds: std::num::NonZeroUsize,
    /// The length of one run, instead of each case's own.
    #[arg(long, value_name = "MILLISECONDS")]
    window: Option<u64>,
    /// Leave the peers out, for profiling.
    #[arg(long)]
    alone: bool,
    /// Print every run to standard error.
    #[arg(long)]
    verbose: bool,
    /// Write the figures into this page, and its chart beside it.
    #[arg(long, value_name = "PAGE", conflicts_with = "alone")]
    publish: Option<PathBuf>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let mut cases = ferry_benches::cases();
    cases.retain(|case| case.path().starts_with(&args.prefix));
    if cases.is_empty() {
        eprintln!("no case starts with {:?}", args.prefix);
        return ExitCode::FAILURE;
    }
    for mut case in cases {
        if args.alone {
            case.peers.clear();
        }
        let window = args.window.map_or(case.window, Duration::from_millis);
        let comparison = Comparison::measure(&case, window, args.rounds.get(), |side, figure| {
            if args.verbose {
                eprintln!("  {figure:>14}  {}", side.name);
            }
        });
        println!("{}", if args.json { json(&case, &comparison) } else { text(&case, &comparison) });
        if let Some(page) = &args.publish
            && let Err(error) = report::publish(page, &case, &comparison)
        {
            eprintln!("cannot write the figures: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn json(case: &Case, comparison: &Comparison) -> String {
    let peer = comparison.best_peer.as_ref();
    let line = serde_json::json!({
        "row": case.row,
        "case": case.name,
        "ours": comparison.ours.value(),
        "peer": peer.map(|(name, _)| name),
        "theirs": peer.map(|(_, figure)| figure.value()),
        "ratio": comparison.ratio(),
    });
    line.to_string()
}

fn text(case: &Case, comparison: &Comparison) -> String {
    let ours = format!("{:<48} {:>14}", case.path(), comparison.ours);
    match comparison.best_peer.as_ref().zip(comparison.ratio()) {
        Some(((peer, theirs), ratio)) => format!("{ours} {ratio:>7.2}× {theirs:>14}  {peer}"),
        None => ours,
    }
}
