//! Who prints what. stdout holds the result alone; all else goes to stderr.

use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clap::ColorChoice;
use serde::Serialize;
use stillframe::{Change, Code, Difference, Error, Output, Result, SharedDamage, escape};

/// What a shell reports for a program that a closed pipe killed.
const BROKEN_PIPE_STATUS: u8 = 141;

pub const RED: &str = "31";
pub const GREEN: &str = "32";
pub const YELLOW: &str = "33";

pub struct Console {
    pub json: bool,
    quiet: bool,
    color: ColorChoice,
    /// stdout was given to an archive or the like, and no text may follow it.
    carries_data: AtomicBool,
    pipe_closed: AtomicBool,
}

/// A result as people read it.
#[derive(Default)]
pub struct Text<'a> {
    pub stdout: Vec<u8>,
    pub summary: String,
    pub warnings: &'a [String],
}

/// A result or an error, as `--json` prints it.
#[derive(Serialize)]
pub struct Envelope<'a, T> {
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Error>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    differences: &'a [Difference],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    shared_with: &'a [SharedDamage],
    #[serde(flatten)]
    result: T,
}

/// A result with the task that it is for.
#[derive(Serialize)]
pub struct OfTask<'a, T> {
    pub task: &'a str,
    #[serde(flatten)]
    pub outcome: T,
}

/// The result or the error of each task in a file.
#[derive(Serialize)]
pub struct OfTasks<'a, T> {
    pub tasks: Vec<OfTask<'a, Envelope<'a, Option<&'a T>>>>,
    pub warnings: &'a [String],
}

impl<'a, T> Envelope<'a, T> {
    pub fn new(result: T, error: Option<&'a Error>) -> Self {
        Self {
            ok: error.is_none(),
            error,
            differences: error.map_or(&[], Error::differences),
            shared_with: error.map_or(&[], Error::shared_with),
            result,
        }
    }
}

impl Console {
    pub fn new(json: bool, quiet: bool, color: ColorChoice) -> Self {
        let (carries_data, pipe_closed) = Default::default();
        Self { json, quiet, color, carries_data, pipe_closed }
    }

    pub fn json_only() -> Self {
        Self::new(true, true, ColorChoice::Never)
    }

    /// A second console with the same settings, for a job that warns as it goes.
    pub fn for_warnings(&self) -> Self {
        Self::new(self.json, self.quiet, self.color)
    }

    pub fn shows_progress(&self) -> bool {
        !self.quiet && io::stderr().is_terminal()
    }

    pub fn succeed(&self, result: &impl Serialize, text: Text) -> ExitCode {
        self.finish(result, text, None)
    }

    pub fn fail(&self, error: &Error) -> ExitCode {
        let mut stdout = self.differences(error.differences());
        if self.carries_data.load(Relaxed) {
            let _ = io::stderr().write_all(&std::mem::take(&mut stdout));
        }
        self.finish(&(), Text { stdout, ..Text::default() }, Some(error))
    }

    /// As [`Self::finish`], for a `finding` that is the answer asked for and no mistake.
    /// It sets the exit status, and people read it as a summary.
    pub fn answer(&self, result: &impl Serialize, text: Text, finding: Option<&Error>) -> ExitCode {
        let Some(finding) = finding.filter(|_| !self.json) else {
            return self.finish(result, text, finding);
        };
        match self.succeed(result, Text { summary: finding.to_string(), ..text }) {
            ExitCode::SUCCESS => ExitCode::from(finding.code().exit_status()),
            failure => failure,
        }
    }

    /// Prints a job's outcome, which may be a failure with a result of its own.
    pub fn finish(&self, result: &impl Serialize, text: Text, error: Option<&Error>) -> ExitCode {
        if self.pipe_closed.load(Relaxed) {
            return ExitCode::from(BROKEN_PIPE_STATUS);
        }
        let mut stdout = text.stdout;
        if self.json {
            stdout = serde_json::to_vec(&Envelope::new(result, error))
                .expect("results have string keys");
            stdout.push(b'\n');
        } else {
            text.warnings.iter().for_each(|warning| self.warn(warning));
        }
        let written = io::stdout().write_all(&stdout).and_then(|()| io::stdout().flush());
        match (written, error) {
            (Err(cause), None) if cause.kind() != io::ErrorKind::BrokenPipe => {
                self.explain(&Error::new(Code::Io, format!("cannot write the result: {cause}")));
                return ExitCode::from(Code::Io.exit_status());
            }
            _ if self.json => {}
            (_, Some(error)) => self.explain(error),
            (Ok(()), None) if !self.quiet && !text.summary.is_empty() => to_stderr(&text.summary),
            _ => {}
        }
        error.map_or(ExitCode::SUCCESS, |error| ExitCode::from(error.code().exit_status()))
    }

    pub fn warn(&self, warning: &str) {
        if !self.quiet && !self.json {
            to_stderr(&format!("{} {warning}", self.paint(&io::stderr(), YELLOW, "warning:")));
        }
    }

    /// A line of progress. A program that asks for JSON gets none.
    pub fn tell(&self, line: &str) {
        if !self.quiet && (!self.json || io::stderr().is_terminal()) {
            to_stderr(line);
        }
    }

    pub fn explain(&self, error: &Error) {
        self.explain_about("", error);
    }

    pub fn explain_about(&self, subject: &str, error: &Error) {
        let hint = error.hint().map(|hint| format!("\n  hint: {hint}")).unwrap_or_default();
        to_stderr(&format!("{} {subject}{error}{hint}", self.paint(&io::stderr(), RED, "error:")));
    }

    /// One line for each difference, for stdout.
    pub fn differences(&self, differences: &[Difference]) -> Vec<u8> {
        let line = |difference: &Difference| {
            let color = match difference.change {
                Change::Added => GREEN,
                Change::Removed => RED,
                Change::Modified => YELLOW,
            };
            self.paint(&io::stdout(), color, &difference.to_string()) + "\n"
        };
        differences.iter().map(line).collect::<String>().into_bytes()
    }

    pub fn paint(&self, stream: &impl IsTerminal, color: &str, text: &str) -> String {
        let is_wanted = || std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        match self.color {
            ColorChoice::Never => text.to_owned(),
            ColorChoice::Auto if !(is_wanted() && stream.is_terminal()) => text.to_owned(),
            _ => format!("\x1b[{color}m{text}\x1b[0m"),
        }
    }

    /// Runs `job` with the output that FILE names, which for `-` is stdout.
    pub fn with_output<T>(&self, file: &Path, job: impl FnOnce(Output) -> Result<T>) -> Result<T> {
        if file != Path::new("-") {
            job(Output::File(file.to_owned()))
        } else if self.json {
            Err(Error::new(
                Code::Usage,
                "with --json, stdout holds the result: name a file for the data",
            ))
        } else {
            self.carries_data.store(true, Relaxed);
            job(Output::Stream(&mut DataOut(&self.pipe_closed)))
        }
    }
}

/// A path on a line of its own: exact for a script, escaped for a terminal.
pub fn path_line(path: &Path) -> Vec<u8> {
    match io::stdout().is_terminal() {
        true => (escape(path) + "\n").into_bytes(),
        false => [path.as_os_str().as_bytes(), b"\n"].concat(),
    }
}

/// Unlike `eprintln!`, does not panic if nobody is listening.
pub fn to_stderr(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// stdout, noting when its reader has gone.
struct DataOut<'a>(&'a AtomicBool);

impl DataOut<'_> {
    fn note<T>(&self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|cause| {
            _ = self.0.fetch_or(cause.kind() == io::ErrorKind::BrokenPipe, Relaxed)
        })
    }
}

impl Write for DataOut<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A retry after a signal would wait for ever on a reader that has stalled.
        match self.note(io::stdout().write(bytes)) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {
                Err(io::Error::other(cause))
            }
            written => written,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.note(io::stdout().flush())
    }
}
