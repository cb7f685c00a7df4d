//! Two users in one store.

use std::fs;

use serde_json::Value;

use crate::support::*;

const GROUP: u32 = 61000;
const FIRST: u32 = 61001;
const SECOND: u32 = 61002;

/// A world with a store that a group, or everyone, can write.
struct Shared(World);

impl Shared {
    fn with_each_mode(test: impl Fn(&Self)) {
        if !is_root() {
            return skip("acting as two users needs root");
        }
        for mode in ["1777", "2775", "775"] {
            let world = World::under("/var/tmp".as_ref()).with_sample();
            world.sh(&format!(
                "install -m 755 $STILLFRAME stillframe; chmod -R a+rX src
                install -d -m {mode} -g {GROUP} store
                for user in {FIRST} {SECOND}; do install -d -o $user home/$user; done"
            ));
            let shared = Self(world);
            for user in [FIRST, SECOND] {
                let key = shared.run(user, "key").ok();
                shared.0.write(format!("{user}.pub"), key["public_key"].as_str().unwrap());
            }
            test(&shared);
        }
    }

    /// The user's own group is not the store's.
    fn run(&self, user: u32, line: &str) -> Outcome {
        let mut command = self.0.command("setpriv");
        command.args([format!("--reuid={user}"), format!("--regid={user}")]);
        command.args([&format!("--groups={GROUP}"), "./stillframe", "--json", "--store=store"]);
        command.env("HOME", self.0.path(format!("home/{user}")));
        command.args(line.split_whitespace()).outcome()
    }

    fn capture(&self, user: u32) -> Value {
        self.run(user, "capture src --no-sync").ok()
    }

    /// Everything of this user's among the snapshots, with what a write or a link would change.
    fn belongings(&self, user: u32) -> String {
        self.0.sh(&format!("find store/snapshots/* -uid {user} -printf '%p %n %T@ %C@\\n' | sort"))
    }
}

fn text<'a>(result: &'a Value, key: &str) -> &'a str {
    result[key].as_str().unwrap()
}

#[test]
fn a_second_user_gets_a_snapshot_and_touches_nothing_of_the_first() {
    Shared::with_each_mode(|shared| {
        let first = shared.capture(FIRST);
        let before = shared.belongings(FIRST);
        let second = shared.capture(SECOND);
        assert_eq!((&second["id"], &second["reused"]), (&first["id"], &false.into()));
        assert_eq!(shared.capture(SECOND)["reused"], true);
        // Root could link anyone's files, so only the rule for reuse stops it.
        shared.0.run("capture src --store store --no-sync").ok();
        shared.0.write("src/new", "new");
        shared.0.run("capture src --store store --no-sync").ok();
        shared.capture(SECOND);
        assert_eq!(shared.belongings(FIRST), before);

        for (signer, captured) in [(FIRST, &first), (SECOND, &second)] {
            for (user, key) in [FIRST, SECOND].into_iter().flat_map(|u| [(u, "id"), (u, "path")]) {
                shared
                    .run(user, &format!("verify {} --signer {signer}.pub", text(captured, key)))
                    .ok();
            }
        }
        assert_eq!(shared.run(SECOND, "list").ok()["snapshots"].as_array().unwrap().len(), 2);
        assert!(shared.0.path(format!("store/cache.{SECOND}/recent")).exists());
        shared.0.assert_no_staging();
    });
}

#[test]
fn a_user_removes_only_their_own_snapshots_and_tags() {
    Shared::with_each_mode(|shared| {
        let first = shared.capture(FIRST);
        let (id, before) = (text(&first, "id"), shared.belongings(FIRST));
        shared.capture(SECOND);
        assert_eq!(shared.run(SECOND, "gc --keep 0").ok()["removed"][0]["id"], id);
        assert_eq!(shared.belongings(SECOND), "");
        for name in [id, text(&first, "path")] {
            shared.run(SECOND, &format!("rm {name}")).fails(5, "permission_denied");
        }
        assert_eq!(shared.run(SECOND, "gc --keep 0").ok()["kept"], 1);

        shared.run(SECOND, &format!("tag {id} theirs")).ok();
        shared.run(FIRST, "tag --delete theirs").fails(5, "permission_denied");
        for line in ["gc --keep 0", "gc --keep 0 --tag *"] {
            assert_eq!(shared.run(FIRST, line).ok()["kept"], 1);
        }
        assert_eq!(shared.belongings(FIRST), before);
        shared.0.run("gc --keep 0 --tag * --store store").ok();
        assert_eq!(fs::read_dir(shared.0.path("store/snapshots")).unwrap().count(), 0);
    });
}

#[test]
fn a_cache_that_another_user_could_have_written_is_not_read() {
    if !is_root() {
        return skip("giving a folder away needs root");
    }
    for change in ["chown 1234", "chmod g+w"] {
        let world = World::new().with_sample();
        super::store(&world, "src");
        world.sh(&format!("{change} {}/cache", super::STORE));
        if has("strace") {
            assert_eq!(super::opened(&world), ["data.txt", "run"], "{change}");
        }
    }
}
