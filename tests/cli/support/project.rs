//! A tiny project in shell, with a bug, a fix and a test runner that writes JUnit XML.

use std::ops::Deref;

use serde_json::{Value, json};

use super::{Outcome, World, has};

/// `main^` subtracts where it should add. `main` has the fix and a test for it.
const MAKE: &str = r#"
umask 022; mkdir -p app/{src,tests}; cd app
export GIT_AUTHOR_DATE='@1700000000 +0000' GIT_COMMITTER_DATE='@1700000000 +0000'
cat > run-tests <<'END'
status=0
{
    echo '<testsuite>'
    for test in tests/*; do
        (. ./src/sum; . "./$test") >&2 && inside= || { inside='<failure/>'; status=1; }
        echo "<testcase classname='tests' name='${test#tests/}'>$inside</testcase>"
    done
    echo '</testsuite>'
} > report.xml
exit $status
END
echo 'sum() { echo $(($1 - $2)); }' > src/sum
echo 'test "$(sum 4 0)" = 4' > tests/zero
echo 'version 1' > lock; echo 'of no use' > old; echo 'for people' > notes
git init -q -b main; git add -A; git commit -qm Start
sed -i 's/ - / + /' src/sum; git rm -q old
echo 'test "$(sum 2 3)" = 5 # the hidden test' > tests/sum
git add -A; git commit -qm Fix
"#;

/// What an attempt does to resolve it, otherwise than the solution does.
pub const FIX: &str = "echo 'sum() { expr $2 + $1; }' > src/sum";

pub struct Project(World);

impl Deref for Project {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Project {
    pub fn new() -> Option<Self> {
        Self::in_world(World::stamping())
    }

    pub fn in_world(world: Option<World>) -> Option<Self> {
        let world = world.filter(|_| has("bwrap"))?;
        world.sh(MAKE);
        Some(Self(world))
    }

    /// The task `id`. The keys of `own` replace those under `stillframe`.
    pub fn task(id: &str, own: Value) -> Value {
        let mut task = json!({"id": id, "repo": "app", "ref": "main^", "stillframe": {
            "hidden": [{"ref": "main", "source": "tests"}],
            "solution": {"ref": "main"},
            "test": {"run": "sh run-tests", "report": "report.xml"},
        }});
        for (key, value) in own.as_object().unwrap() {
            let is_outer = key.starts_with("sandbox_") || key == "ref";
            *(if is_outer { &mut task[key] } else { &mut task["stillframe"][key] }) = value.clone();
        }
        task
    }

    /// Builds the task `t`, under that tag.
    pub fn build(&self, own: Value) -> Outcome {
        self.build_all(&[Self::task("t", own)], "")
    }

    /// The result of a task that must build.
    #[track_caller]
    pub fn built(&self, own: Value) -> Value {
        self.build(own).ok()["tasks"][0].clone()
    }

    pub fn build_all(&self, tasks: &[Value], flags: &str) -> Outcome {
        self.write("tasks.json", serde_json::to_string_pretty(tasks).unwrap());
        self.run(&format!("build tasks.json --tag {{task}} --no-sync {flags}"))
    }

    /// Starts an attempt in `work` with a script that must succeed, and returns its output.
    #[track_caller]
    pub fn attempt(&self, script: &str) -> String {
        let words = ["exec", "t", "work", "--reset", "--no-sync", "-q", "--", "sh", "-ec", script];
        super::Run::succeeds(&mut self.stillframe(words))
    }

    /// The verdict, which must agree with the exit status.
    #[track_caller]
    pub fn grade(&self, arguments: &str) -> Value {
        let Outcome { status, json } = self.run(&format!("grade {arguments}"));
        assert_eq!(json["ok"], true, "{json:#}");
        assert_eq!(status, Some((json["resolved"] != true).into()), "{json:#}");
        assert_eq!(json["resolved"], json["reason"].is_null());
        json
    }

    #[track_caller]
    pub fn verdict_on(&self, script: &str) -> Value {
        self.attempt(script);
        self.grade("t work")
    }
}

pub fn strings(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap()).collect()
}
