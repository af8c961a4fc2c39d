//! The `ledger` command.

mod arguments;
mod cli;
#[cfg(unix)]
mod control;
mod demo;
mod job;
mod load;
mod progress;
mod serve;
mod signal;
mod store;

use std::io::{self, Write};
use std::process::ExitCode;

use cli::{Command, Location, LogFormat};
use job::Job;

#[tokio::main]
async fn main() -> ExitCode {
    let cli = arguments::read();
    let logs = tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(cli.log_level);
    match cli.log_format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    let Err(error) = run(cli.command).await else { return ExitCode::SUCCESS };
    match cli.log_format {
        LogFormat::Json if tracing::enabled!(tracing::Level::ERROR) => {
            tracing::error!("{}", describe(&error));
        }
        _ => eprintln!("error: {}", describe(&error)),
    }
    ExitCode::FAILURE
}

async fn run(command: Command) -> anyhow::Result<()> {
    let report = match command {
        Command::Serve(options) => return serve::run(options).await,
        Command::Demo(plan) => return demo::run(&plan).await,
        Command::Load { url, plan } => load::run(&url, &plan, |_, _| {}).await?.to_string(),
        Command::Verify(location) => Job::Verify.run_at(&location).await?,
        Command::Rebuild(location) => Job::Rebuild.run_at(&location).await?,
        Command::Backup { data, to } => {
            Job::Backup(std::path::absolute(to)?).run_at(&Location::folder(data)).await?
        }
    };
    say(report);
    Ok(())
}

/// Prints a line. A closed standard output stops no work.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// An error with its causes, leaving out those that it quotes already.
fn describe(error: &anyhow::Error) -> String {
    error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |text, cause| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}
