//! The `stillframe` command: a thin shell around the library.

mod cli;

fn main() -> std::process::ExitCode {
    stillframe::Control::with_signals(cli::main)
}
