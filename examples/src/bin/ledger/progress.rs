//! Progress on standard error, shown only if that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

const REDRAW: Duration = Duration::from_millis(100);

/// A line that is cleared when this is dropped.
pub(crate) struct Progress(ProgressBar);

impl Progress {
    /// A bar that fills by itself within `duration`.
    pub(crate) fn timed(task: &'static str, duration: Duration) -> Self {
        let bar = move |state: &ProgressState, line: &mut dyn std::fmt::Write| {
            let done = (state.elapsed().div_duration_f64(duration).min(1.0) * 40.0) as usize;
            let _ = write!(line, "{:░<40}", "█".repeat(done));
        };
        Self::start(task, style("{msg} {time_bar} {elapsed}").with_key("time_bar", bar))
    }

    /// A count of accounts, whose total is not known ahead.
    pub(crate) fn counted(task: &'static str) -> Self {
        Self::start(task, style("{spinner} {msg}: {human_pos} accounts, {elapsed}"))
    }

    /// A sign of life.
    pub(crate) fn open_ended(task: &'static str) -> Self {
        Self::start(task, style("{spinner} {msg}, {elapsed}"))
    }

    pub(crate) fn set(&self, accounts: u64) {
        self.0.set_position(accounts);
    }

    fn start(task: &'static str, style: ProgressStyle) -> Self {
        let bar = ProgressBar::no_length().with_style(style).with_message(task);
        bar.enable_steady_tick(REDRAW);
        Self(bar.with_finish(ProgressFinish::AndClear))
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is fixed")
}
