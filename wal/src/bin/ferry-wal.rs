//! Inspects, repairs and moves a closed log.

fn main() -> std::process::ExitCode {
    wal::cli::main()
}
