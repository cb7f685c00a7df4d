//! `--allow-port`.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};

use super::*;

/// A server that answers each connection, once that has been half closed, with its bytes.
fn echo_server() -> u16 {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let mut bytes = Vec::new();
            let _ = client.read_to_end(&mut bytes).and_then(|_| client.write_all(&bytes));
            let _ = client.shutdown(Shutdown::Both);
        }
    });
    port
}

const CLIENT: &str = "
import os, socket, sys
def ask(port, sent):
    with socket.create_connection(('localhost', int(port))) as server:
        server.sendall(sent)
        server.shutdown(socket.SHUT_WR)
        return server.makefile('rb').read() == sent
print(all(ask(port, os.urandom(size)) for port in sys.argv[1:3] for size in [5 << 20] + [9] * 300))
try:
    ask(sys.argv[3], b'')
except ConnectionRefusedError:
    print('refused', *os.listdir('/sys/class/net'))
";

#[test]
fn only_the_allowed_ports_of_the_hosts_loopback_answer() {
    for_both_users(|world| {
        let [one, two, other] = [(); 3].map(|()| echo_server());
        world.write("tools/client.py", CLIENT);
        let line = format!("t work --allow-read tools --allow-port {one} --allow-port {two}");
        let script = format!("/usr/bin/python3 ../tools/client.py {one} {two} {other}");
        assert_eq!(sh(world, &line, &script), "True\nrefused lo\n");
    });
}

#[test]
fn a_port_at_which_nothing_listens_closes_its_connections() {
    let Some(world) = prepared(World::stamping()) else { return };
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let script = format!("bash -c 'cat < /dev/tcp/127.0.0.1/{port}'; echo closed");
    assert_eq!(sh(&world, &format!("t work --allow-port {port}"), &script), "closed\n");
    for flags in ["--allow-port 0", "--allow-port 70000", "--allow-port 80 --network"] {
        json(&world, &format!("t work {flags}"), "true").fails(125, "usage");
    }
    json(&world, &format!("t work --allow-port {port} --cwd absent"), "true")
        .fails(125, "not_found");
}
