//! A sandbox that stays up, and the commands that join it.
//!
//! One process, the *server*, holds the sandbox with all its locks, and listens on a socket
//! in the store. A client asks it to run a command, to pause the sandbox, or to stop it.
//! Whatever a client has asked for ends with its connection, however that closes.
//!
//! | Module | Its part |
//! | --- | --- |
//! | `first_process` | Keeps the namespaces alive. |
//! | `server`, `command` | Answers the clients, and supervises one joined command. |
//! | `protocol` | The messages. |
//! | `client`, `streams` | Asks the server, and carries a joined command's input and output. |

mod client;
mod command;
mod first_process;
mod protocol;
mod server;
mod streams;

pub(crate) use self::client::{Client, Found, Paused, sandbox_ended, stop_hint};
pub(crate) use self::protocol::Link;
pub(crate) use self::server::{End, Server};
