//! Ferry alone, under criterion.

use std::time::Duration;

use criterion::{Criterion, SamplingMode};

/// The fewest samples that criterion takes.
const SAMPLES: usize = 10;

/// Keeps a whole `cargo bench` to minutes. `compare` runs the long cases at full length.
const LONGEST_WINDOW: Duration = Duration::from_secs(1);

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for case in ferry_benches::cases().into_iter().filter(|case| case.needs.is_none()) {
        let window = case.window.min(LONGEST_WINDOW);
        let mut group = criterion.benchmark_group(case.row);
        group.sampling_mode(SamplingMode::Flat).sample_size(SAMPLES);
        group.warm_up_time(window).measurement_time(window * 2 * SAMPLES as u32);
        // A workload runs for a time, not for a count, so each sample is one run, reported as its
        // time for each operation (or as its latency).
        group.bench_function(&case.name, |bencher| {
            bencher.iter_custom(|iterations| {
                Duration::from_secs_f64(iterations as f64 / case.ours.run(window).speed())
            });
        });
        group.finish();
    }
    criterion.final_summary();
}
