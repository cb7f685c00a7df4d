//! The progress bar, which appears only once a job has taken a moment.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use stillframe::Control;

const INTERVAL: Duration = Duration::from_millis(100);
const OPEN_ENDED: &str = "{spinner} {prefix} {binary_bytes} ({binary_bytes_per_sec}) {elapsed}";
const BOUNDED: &str = "{prefix} [{wide_bar}] {binary_bytes}/{binary_total_bytes} {elapsed}";

pub fn during<T>(verb: &str, control: &Control, job: impl FnOnce(&Control) -> T) -> T {
    let (running, done) = mpsc::channel::<()>();
    thread::scope(|scope| {
        // Without a thread there is no bar, and the job goes on.
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            let bar = ProgressBar::no_length().with_prefix(verb.to_owned());
            while done.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let progress = control.progress();
                if progress.prompting {
                    continue;
                }
                let template = if progress.total_bytes.is_some() { BOUNDED } else { OPEN_ENDED };
                if let Ok(style) = ProgressStyle::with_template(template) {
                    bar.set_style(style.progress_chars("=> "));
                }
                progress.total_bytes.inspect(|&total| bar.set_length(total.max(progress.bytes)));
                bar.set_position(progress.bytes);
                bar.tick();
            }
            bar.finish_and_clear();
        });
        let _running = running;
        job(control)
    })
}
