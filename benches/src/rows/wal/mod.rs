//! The `wal/` rows.

mod moving;
mod ours;
#[cfg(feature = "wal-peers")]
mod peers;
mod replay;
mod work;

use std::time::Duration;

use work::Work;

use crate::Case;

const WINDOW: Duration = Duration::from_secs(1);

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (workers, runtime) in [(1, "1 worker"), (2, "2 workers")] {
        for (row, size, writers, bytes) in [
            ("wal/busy", "128 B", 256, 128),
            ("wal/busy", "4 KiB", 256, 4096),
            ("wal/light", "128 B", 16, 128),
        ] {
            let work = Work { writers, bytes };
            let ours = move |window| ours::tasks(work, workers, window);
            let case = Case::new(row, format!("{size}, {runtime}"), WINDOW, ours);
            #[cfg(feature = "wal-peers")]
            let case =
                case.against(peers::on_tasks(work, workers)).against(peers::on_threads(work));
            cases.push(case);
        }
    }
    cases.sort_by_key(Case::path);

    let work = Work { writers: 1, bytes: 128 };
    let on_task = Case::new("wal/alone", "async", WINDOW, move |it| ours::tasks(work, 1, it));
    let on_thread = Case::new("wal/alone", "blocking", WINDOW, move |it| ours::threads(work, it));
    #[cfg(feature = "wal-peers")]
    let (on_task, on_thread) =
        (on_task.against(peers::on_tasks(work, 1)), on_thread.against(peers::on_threads(work)));
    cases.extend([on_task, on_thread]);
    cases.extend(replay::cases());
    cases.extend(moving::cases());
    cases
}
