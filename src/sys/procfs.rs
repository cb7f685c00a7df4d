//! Other processes, as `/proc` shows them. Any of them may end at any moment.

use std::fs;

use crate::base::text;

pub(crate) type Pid = u32;

/// What `/proc/PID/stat` says.
#[derive(Clone, Debug)]
pub(crate) struct Process {
    pub(crate) pid: Pid,
    /// Safe to print.
    pub(crate) name: String,
    pub(crate) parent: Pid,
    /// In clock ticks since boot. It tells the process from a later one with the same id.
    pub(crate) started: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Thread {
    pub(crate) id: Pid,
    pub(crate) state: State,
    /// How often it has left a CPU. If it runs and stops again, this has grown.
    pub(crate) switches: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// Running, or asleep until something wakes it.
    Active,
    /// Stopped by a signal.
    Stopped,
    /// Held by a debugger or a tracer. A traced thread also shows a stop by a signal so.
    Traced,
    Ended,
}

impl Process {
    pub(crate) fn find(pid: Pid) -> Option<Self> {
        // It reads `pid (name) state parent …`, and a name may hold anything.
        let stat = read(&format!("{pid}/stat"))?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let mut fields = rest.split_ascii_whitespace();
        let parent = fields.nth(1)?.parse().ok()?;
        let started = fields.nth(17)?.parse().ok()?;
        Some(Self { pid, name: text::one_line(name.as_bytes()), parent, started })
    }

    /// The process that the thread `id` belongs to. A process's first thread has its pid.
    pub(crate) fn of_thread(id: Pid) -> Option<Self> {
        Self::find(field(&read(&format!("{id}/status"))?, "Tgid")?.parse().ok()?)
    }

    /// In the order of their ids. There are none once the process has gone.
    pub(crate) fn threads(&self) -> Vec<Thread> {
        let thread = |id| {
            let status = read(&format!("{}/task/{id}/status", self.pid))?;
            let state = match field(&status, "State")?.chars().next()? {
                'T' => State::Stopped,
                't' => State::Traced,
                'Z' | 'X' => State::Ended,
                _ => State::Active,
            };
            let counts = ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"];
            let counts = counts.iter().filter_map(|key| field(&status, key)?.parse::<u64>().ok());
            Some(Thread { id, state, switches: counts.sum() })
        };
        let mut threads: Vec<_> =
            ids_in(&format!("{}/task", self.pid)).filter_map(thread).collect();
        threads.sort_unstable_by_key(|thread| thread.id);
        threads
    }

    /// Whether a thread has left its CPU. It shows as stopped a moment before it has.
    /// Some kernels never say so.
    pub(crate) fn is_off_cpu(&self, thread: &Thread) -> bool {
        read(&format!("{}/task/{}/wchan", self.pid, thread.id)).is_some_and(|wait| wait != "0")
    }
}

pub(crate) fn all() -> impl Iterator<Item = Pid> {
    ids_in("")
}

/// The children of all of `parents`.
pub(crate) fn children_of(parents: &[Pid]) -> Vec<Process> {
    listed_children(parents).unwrap_or_else(|| scanned_children(parents))
}

/// Whether any thread of the process has yet to end.
pub(crate) fn is_running(pid: Pid) -> bool {
    let threads = Process::find(pid).map(|process| process.threads()).unwrap_or_default();
    threads.iter().any(|thread| thread.state != State::Ended)
}

/// Whether a process is in our own pid namespace, and not in one below it as a sandbox's are.
pub(crate) fn shares_our_pids(pid: Pid) -> bool {
    let depth = |process: &str| {
        Some(field(&read(&format!("{process}/status"))?, "NSpid")?.split_ascii_whitespace().count())
    };
    depth(&pid.to_string()).is_some_and(|theirs| Some(theirs) == depth("self"))
}

/// Every process below any of `ancestors`, each after its parent.
pub(crate) fn descendants_of(ancestors: &[Pid]) -> Vec<Pid> {
    const MAX_GENERATIONS: usize = 256;
    let mut all = Vec::new();
    let mut generation = ancestors.to_vec();
    // A process that keeps forking must not keep us here.
    for _ in 0..MAX_GENERATIONS {
        generation = children_of(&generation).iter().map(|child| child.pid).collect();
        if generation.is_empty() {
            break;
        }
        all.extend(&generation);
    }
    all
}

/// Gives `None` if the kernel was built without these lists.
fn listed_children(parents: &[Pid]) -> Option<Vec<Process>> {
    read("thread-self/children")?;
    let lists = parents.iter().flat_map(|pid| {
        let list = move |thread| read(&format!("{pid}/task/{thread}/children"));
        ids_in(&format!("{pid}/task")).filter_map(list)
    });
    let ids = lists.collect::<Vec<_>>().join(" ");
    Some(ids.split_ascii_whitespace().filter_map(|id| Process::find(id.parse().ok()?)).collect())
}

fn scanned_children(parents: &[Pid]) -> Vec<Process> {
    all().filter_map(Process::find).filter(|found| parents.contains(&found.parent)).collect()
}

/// This process and its ancestors.
pub(crate) fn lineage() -> Vec<Pid> {
    let parent = |process: &Process| Process::find(process.parent);
    std::iter::successors(Process::find(std::process::id()), parent).map(|p| p.pid).collect()
}

fn ids_in(directory: &str) -> impl Iterator<Item = Pid> + use<> {
    let entries = fs::read_dir(format!("/proc/{directory}")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn read(path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{path}")).ok()?).into_owned())
}

/// The value on the line `key:` of a status file.
fn field<'a>(status: &'a str, key: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_find_us_among_the_children_of_our_parent() {
        let parent = [std::os::unix::process::parent_id()];
        for children in [children_of(&parent), scanned_children(&parent)] {
            assert!(children.iter().any(|child| child.pid == std::process::id()));
            assert!(children.iter().all(|child| child.parent == parent[0]));
        }
    }
}
