//! `ledger demo`: serve, load, reopen and verify in one go.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::mpsc;

use anyhow::{bail, ensure};
use ledger::{Backend, Ledger, Limits};
use tokio_util::sync::CancellationToken;

use crate::job::Job;
use crate::load::{self, Booked, Plan, Posting};
use crate::progress::Progress;
use crate::say;
use crate::serve::{BACKLOG, bind};
use crate::store::{Managed, open_folder};

/// Each account's postings with their answers.
type Answers = BTreeMap<String, Vec<(Posting, Booked)>>;

pub(crate) async fn run(plan: &Plan) -> anyhow::Result<()> {
    let interrupted = crate::signal::stop_requested()?;
    let folder = tempfile::Builder::new().prefix("ledger-demo-").tempdir()?;
    let demo = async {
        let answers = write(folder.path(), plan).await?;
        check(folder.path(), answers).await
    };
    tokio::select! {
        verdict = demo => verdict,
        () = interrupted => bail!("interrupted"),
    }
}

async fn write(data: &Path, plan: &Plan) -> anyhow::Result<Answers> {
    let ledger = Ledger::new(open_folder(data, Default::default()).await?);
    let listener = bind("127.0.0.1:0").await?.listen(BACKLOG)?;
    let url = format!("http://{}", listener.local_addr()?);
    let stop = CancellationToken::new();
    let serving = ledger::serve(listener, ledger.clone(), Limits::default(), stop.clone());
    let serving = tokio::spawn(serving);
    say(format_args!(
        "{} clients write to {url}, stored in {}\n",
        plan.concurrency,
        data.display()
    ));

    let (heard, answered) = mpsc::channel();
    let hear = move |posting, booked| heard.send((posting, booked)).unwrap_or_default();
    let tally = load::run(&url.parse()?, plan, hear).await?;
    stop.cancel();
    serving.await?;
    ledger.drain().await;

    let metrics = ledger.metrics();
    let figure = |name| metrics.get(name).expect("an embedded ledger has this metric");
    let batch = figure("ledger_batched_postings_total") / figure("ledger_batches_total");
    let syncs = figure("ledger_log_syncs_total") / tally.writes() as f64;
    say(format_args!("{tally}\nmean batch size  {batch:.1}\nsyncs per write  {syncs:.3}\n"));
    ledger.store().shut().await?;

    let mut answers = Answers::new();
    for (posting, booked) in answered.try_iter() {
        answers.entry(posting.account()).or_default().push((posting, booked));
    }
    Ok(answers)
}

async fn check(data: &Path, answers: Answers) -> anyhow::Result<()> {
    let progress = Progress::counted("reopening and checking");
    let ledger = Ledger::new(open_folder(data, Default::default()).await?);
    let audit = Job::Verify.run(&ledger, |accounts| progress.set(accounts)).await?;
    let total: usize = answers.values().map(Vec::len).sum();
    for (account, answers) in answers {
        check_account(&ledger, &account, answers).await?;
    }
    ledger.drain().await;
    ledger.store().shut().await?;
    drop(progress);
    say(format_args!("reopened: {audit}\nall {total} answers match both views"));
    Ok(())
}

async fn check_account(
    ledger: &Ledger<impl Backend>,
    account: &str,
    mut answers: Vec<(Posting, Booked)>,
) -> anyhow::Result<()> {
    answers.sort_unstable_by_key(|(_, booked)| booked.position);
    for (from, page) in (0..).step_by(1000).zip(answers.chunks(1000)) {
        let lines = ledger.statement(account, from, page.len()).await?;
        ensure!(lines.len() == page.len(), "{account} lacks entries from {from} on");
        for (line, &(posting, Booked { position, balance, accepted })) in lines.iter().zip(page) {
            ensure!(
                (&line.id, line.amount) == (&posting.id(), posting.amount)
                    && (line.position, line.balance, line.accepted)
                        == (position, balance, accepted),
                "{posting:?} was told position {position} and balance {balance}, but is {line:?}"
            );
        }
    }
    let told = answers.last().map(|(_, last)| (last.balance, answers.len() as u64));
    let held = ledger.summary(account).await?.map(|summary| (summary.balance, summary.entries));
    ensure!(told == held, "{account} should have {told:?} as balance and entries, not {held:?}");
    Ok(())
}
