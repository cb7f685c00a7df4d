//! Depth-first work stealing. A worker takes its own newest task, which is near
//! its cursor, or else another's oldest, which is likely the largest.

mod threads;

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Scope, ScopedJoinHandle};

use self::threads::DiskGauge;
pub(crate) use self::threads::Threads;
use crate::base::{Error, Result};

/// The entries of a wide directory are shared among threads in batches of this size.
pub(crate) const BATCH: usize = 64;

/// Going through fewer items in memory takes less time than starting a thread.
const WORTH_A_THREAD: usize = 4096;

/// Runs `visit` on `seeds` and on every task that it adds to its last argument,
/// until the first error. Returns each thread's state, which `start` made.
///
/// The caller is the first worker. Others start only when tasks queue up.
pub(crate) fn run<T: Send, W: Send>(
    threads: impl Into<Threads>,
    seeds: Vec<T>,
    start: impl Fn() -> W + Sync,
    visit: impl Fn(&mut W, T, &mut Vec<T>) -> Result<()> + Sync,
) -> Result<Vec<W>> {
    let threads = threads.into();
    let state = State {
        queued: seeds.len(),
        queues: vec![seeds.into_iter().rev().collect()],
        threads,
        busy: 0,
        failure: None,
        stopped: false,
        finished: Vec::new(),
    };
    let pool = Pool { state: Mutex::new(state), wake: Condvar::new(), start, visit };
    thread::scope(|scope| pool.work(scope, 0));
    let state = pool.state.into_inner().unwrap_or_else(PoisonError::into_inner);
    state.failure.map_or(Ok(state.finished), Err)
}

/// Runs `visit` on every item, giving each thread runs of neighbours.
pub(crate) fn each<'a, I: Sync, W: Send>(
    threads: impl Into<Threads>,
    items: &'a [I],
    start: impl Fn() -> W + Sync,
    visit: impl Fn(&mut W, &'a I) -> Result<()> + Sync,
) -> Result<Vec<W>> {
    let threads = if items.len() < 4 { 1.into() } else { threads.into() };
    // Short runs for short lists, whose items may be large files.
    let run_length = (items.len() / (8 * threads.computing)).clamp(1, BATCH);
    run(threads, items.chunks(run_length).collect(), start, |worker, chunk, _| {
        chunk.iter().try_for_each(|item| visit(worker, item))
    })
}

/// Runs two steps that each go through `items` items, side by side if `threads` allows
/// a second one and that is worth starting.
pub(crate) fn join<A, B: Send>(
    threads: usize,
    items: usize,
    first: impl FnOnce() -> A,
    second: impl Fn() -> B + Sync,
) -> (A, B) {
    thread::scope(|scope| {
        let start = || thread::Builder::new().spawn_scoped(scope, &second).ok();
        let other = (threads > 1 && items >= WORTH_A_THREAD).then(start).flatten();
        let first = first();
        let finish =
            |other: ScopedJoinHandle<B>| other.join().unwrap_or_else(|why| resume_unwind(why));
        (first, other.map_or_else(&second, finish))
    })
}

/// Sorts in place, on several threads.
pub(crate) fn sort<T: Send>(
    threads: usize,
    items: &mut [T],
    order: impl Fn(&T, &T) -> Ordering + Sync,
) {
    let longest = items.len().div_ceil(threads).max(WORTH_A_THREAD);
    // No task fails.
    let _ = run(
        threads,
        vec![items],
        || (),
        |(), items, more| {
            if items.len() <= longest {
                items.sort_unstable_by(&order);
            } else {
                let (lower, _, upper) = items.select_nth_unstable_by(items.len() / 2, &order);
                more.extend([lower, upper]);
            }
            Ok(())
        },
    );
}

struct Pool<T, W, S, V> {
    state: Mutex<State<T, W>>,
    wake: Condvar,
    start: S,
    visit: V,
}

struct State<T, W> {
    /// One for each worker that has been started.
    queues: Vec<VecDeque<T>>,
    queued: usize,
    /// `computing` is the number of workers that may run now.
    threads: Threads,
    busy: usize,
    failure: Option<Error>,
    stopped: bool,
    finished: Vec<W>,
}

impl<T, W> State<T, W> {
    fn take(&mut self, worker: usize) -> Option<T> {
        let own = self.queues[worker].pop_back();
        let task = own.or_else(|| self.queues.iter_mut().max_by_key(|q| q.len())?.pop_front())?;
        self.queued -= 1;
        self.busy += 1;
        Some(task)
    }
}

impl<T, W, S, V> Pool<T, W, S, V> {
    fn lock(&self) -> MutexGuard<'_, State<T, W>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Send, W: Send, S, V> Pool<T, W, S, V>
where
    S: Fn() -> W + Sync,
    V: Fn(&mut W, T, &mut Vec<T>) -> Result<()> + Sync,
{
    fn work<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, index: usize) {
        let _stop = StopOnExit(self);
        let mut worker = (self.start)();
        let mut found = Vec::new();
        let mut state = self.lock();
        let mut gauge = DiskGauge::new(state.threads.disk_reads);
        while !state.stopped {
            let Some(task) = state.take(index) else {
                if state.busy == 0 {
                    break;
                }
                state = self.wake.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            if state.queued > 0 {
                self.recruit(&mut state, scope);
            }
            drop(state);
            let result = (self.visit)(&mut worker, task, &mut found);
            let is_cold = gauge.is_cold_after_task();
            state = self.lock();
            if is_cold && state.threads.computing < state.threads.waiting {
                state.threads.computing += 1;
            }
            state.busy -= 1;
            state.queued += found.len();
            state.queues[index].extend(found.drain(..).rev());
            if let Err(error) = result {
                state.failure.get_or_insert(error);
                state.stopped = true;
            }
        }
        state.finished.push(worker);
    }

    /// Gets one more worker going. It recruits the next if tasks are still left.
    fn recruit<'scope>(&'scope self, state: &mut State<T, W>, scope: &'scope Scope<'scope, '_>) {
        let started = state.queues.len();
        if state.busy < started {
            self.wake.notify_one();
        } else if started < state.threads.computing {
            match thread::Builder::new().spawn_scoped(scope, move || self.work(scope, started)) {
                Ok(_) => state.queues.push(VecDeque::new()),
                Err(_) => state.threads = started.into(),
            }
        }
    }
}

/// A worker leaves only when the walk is over, or by a panic that must end it.
struct StopOnExit<'a, T, W, S, V>(&'a Pool<T, W, S, V>);

impl<T, W, S, V> Drop for StopOnExit<'_, T, W, S, V> {
    fn drop(&mut self) {
        self.0.lock().stopped = true;
        self.0.wake.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn every_task_runs_once() {
        let split = |sum: &mut u64, n: u64, more: &mut Vec<u64>| {
            *sum += n;
            more.extend([2 * n, 2 * n + 1].into_iter().filter(|&child| child <= 10_000));
            Ok(())
        };
        for threads in [1, 2, 16] {
            let sums = run(threads, vec![1], || 0, split).unwrap();
            assert_eq!(sums.iter().sum::<u64>(), 10_000 * 10_001 / 2);
        }
    }

    #[test]
    fn all_threads_work_at_once() {
        let together = Barrier::new(8);
        let meet = |(): &mut (), (), _: &mut Vec<()>| {
            together.wait();
            Ok(())
        };
        assert_eq!(run(8, vec![(); 8], || (), meet).unwrap().len(), 8);
    }

    #[test]
    fn workers_are_added_only_while_tasks_read_from_a_disk() {
        thread_local!(static READS: Cell<u64> = const { Cell::new(0) });
        let threads = Threads { computing: 1, waiting: 4, disk_reads: || READS.get() };
        let read_now_and_then = |(): &mut (), number: u64, _: &mut _| {
            READS.set(READS.get() + u64::from(number.is_multiple_of(3)));
            Ok(())
        };
        assert_eq!(run(threads, (0..1000).collect(), || (), read_now_and_then).unwrap().len(), 1);

        // A chain of twenty reads ends in tasks that can finish only four at a time.
        let together = Barrier::new(4);
        let cold = run(
            threads,
            vec![20],
            || (),
            |(), left: u32, more| {
                READS.set(READS.get() + 1);
                match left {
                    0 => drop(together.wait()),
                    1 => more.extend([0; 4]),
                    _ => more.push(left - 1),
                }
                Ok(())
            },
        );
        assert_eq!(cold.unwrap().len(), 4);
    }

    #[test]
    fn a_join_keeps_to_the_threads_that_it_is_allowed() {
        let is_shared = |threads| {
            let id = || thread::current().id();
            let (first, second) = join(threads, WORTH_A_THREAD, id, id);
            first != second
        };
        assert_eq!([1, 2].map(is_shared), [false, true]);
    }

    #[test]
    fn a_sort_on_many_threads_gives_the_order_of_one() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut numbers: Vec<_> = (0..5 * WORTH_A_THREAD).map(|_| random.u16(..)).collect();
        let mut expected = numbers.clone();
        expected.sort();
        sort(4, &mut numbers, Ord::cmp);
        assert!(numbers == expected);
    }

    #[test]
    #[should_panic]
    fn a_panic_ends_the_walk() {
        let _ = each(
            4,
            &[0, 1, 2, 3, 4, 5],
            || (),
            |(), &n| {
                assert_ne!(n, 5);
                Ok(())
            },
        );
    }
}
