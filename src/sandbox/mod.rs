//! Runs a command and everything that it starts: inside bubblewrap for `exec`, or directly
//! and perhaps under Landlock for `run`.
//!
//! | Module | Its part |
//! | --- | --- |
//! | `options`, `program` | What the caller asks for. |
//! | `machine`, `secrets` | What this machine has to show, and to hide. |
//! | `environment`, `accounts` | The variables and the files in `/etc` that the command gets. |
//! | `host`, `view` | The table of mounts. |
//! | `task` | The account, the home and the system of a built task. |
//! | `log` | The output of a task's own commands. |
//! | `bubblewrap`, `arguments`, `supervise` | Starting the sandbox, and waiting for its end. |
//! | `ports` | The ports of the host that answer in a private network. |
//! | `running` | A sandbox that stays up, and the commands that join it. |
//! | `hints` | What to tell a user whose command lacks something. |
//! | `direct`, `landlock` | A command without bubblewrap. |

mod accounts;
mod arguments;
mod bubblewrap;
pub(crate) mod direct;
mod environment;
pub(crate) mod hints;
mod host;
pub(crate) mod landlock;
mod log;
mod machine;
mod options;
mod ports;
mod program;
pub(crate) mod running;
mod secrets;
mod supervise;
mod task;
mod view;

pub(crate) use self::bubblewrap::{Bubblewrap, Ended, Launch, NoOverlay};
pub(crate) use self::host::{Host, Subject};
pub(crate) use self::log::Log;
pub(crate) use self::machine::Machine;
pub(crate) use self::options::Network;
pub use self::options::SandboxOptions;
pub(crate) use self::program::Program;
pub(crate) use self::task::TaskPlaces;
pub(crate) use self::view::{Access, Mount, View, below};

pub(crate) const RESET_HINT: &str = "start a new attempt with --reset";
