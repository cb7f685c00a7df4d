//! What a task needs goes wherever the task goes, and stays for as long as it does.

use super::*;

fn two_tasks() -> Option<(Project, Vec<String>)> {
    let project = Project::new()?;
    make_system(&project);
    let own = |id| {
        Project::task(
            id,
            json!({"system": "system", "setup": {"run": "echo > ~/made", "inputs": []}, "test": ". ./src/sum; . tests/sum"}),
        )
    };
    let mut tasks = [own("t"), own("u")];
    tasks[1]["stillframe"]["exclude"] = json!(["notes"]);
    let built = project.build_all(&tasks, "").ok();
    assert_eq!(built["tasks"][0]["needs"], built["tasks"][1]["needs"]);
    let needs = strings(&built["tasks"][0]["needs"]).into_iter().map(String::from).collect();
    Some((project, needs))
}

fn stored(project: &Project) -> usize {
    project.run("list").ok()["snapshots"].as_array().unwrap().len()
}

#[test]
fn gc_keeps_a_home_and_a_system_while_any_task_needs_them() {
    let Some((project, _)) = two_tasks() else { return };
    assert_eq!(project.run("gc --keep 0").ok()["removed"], json!([]));
    project.run("gc --tag u --keep 0").ok();
    assert_eq!(stored(&project), 4);
    project.attempt("test -e ~/made");
    assert_eq!(
        project.run("gc --tag t --keep 0 --dry-run").ok()["removed"].as_array().unwrap().len(),
        4
    );
    project.run("tag --delete t").ok();
    project.run("gc --keep 0").ok();
    assert_eq!(stored(&project), 0);
}

#[test]
fn a_layout_carries_the_needs_once() {
    let Some((project, needs)) = two_tasks() else { return };
    assert_eq!(strings(&project.run("pack t --oci images:t").ok()["needs"]), needs);
    assert_eq!(project.run("unpack --oci images --store only").ok()["warnings"], json!([]));
    let blobs = || project.sh("stat -c '%n %i' images/blobs/sha256/* | sort");
    let largest = project.sh("ls -S images/blobs/sha256/* | sed -n 1p");
    let system =
        || blobs().lines().find(|line| line.starts_with(largest.trim())).unwrap().to_owned();
    let before = system();
    project
        .sh("$STILLFRAME pack u --oci images:u; $STILLFRAME pack u.hidden --oci images:u.hidden");
    assert_eq!(system(), before);
    // A damaged blob is written again.
    project.sh(&format!(
        "printf x | dd of={} conv=notrunc; $STILLFRAME pack u --oci images:u",
        largest.trim()
    ));

    project.sh("for tag in u u.hidden; do $STILLFRAME unpack --oci images:$tag --tag $tag --store other; done
        $STILLFRAME gc --keep 0 --store other; git -C app diff main^ main > fix.patch");
    assert_eq!(project.grade("u --patch fix.patch --store other")["resolved"], true);
}

#[test]
fn a_job_that_lacks_a_need_names_its_id() {
    let Some((project, needs)) = two_tasks() else { return };
    assert_eq!(strings(&project.run("pack t -o t.tar").ok()["needs"]), needs);
    let unpacked = project.run("unpack t.tar --tag t --store other").ok();
    assert!(unpacked["warnings"][0].as_str().unwrap().contains(&needs[0]));
    for (index, id) in needs.iter().enumerate() {
        project.run("exec t work --store other -- sh -c :").fails(125, "not_found").saying(id);
        project.run("pack t --store other --oci images").fails(2, "not_found").saying(id);
        project.sh(&format!(
            "$STILLFRAME pack {id} -o {index}.tar; $STILLFRAME unpack {index}.tar --store other"
        ));
    }
    project.run("exec t work --store other -- sh -c :").ok();
}

#[test]
fn the_golden_task_is_built_alike_and_every_reader_takes_it() {
    use crate::manifests::{golden, schema_judge};
    let Some(project) = Project::new() else { return };
    project.write("tasks.yaml", std::fs::read(golden("tasks-built.yaml")).unwrap());
    let built = only_task(project.run("build tasks.yaml --tag t"));
    let Some(is_valid) = schema_judge(&project, "manifest-3.schema.json") else { return };
    for (name, snapshot, tag) in [("task", &built, "t"), ("twin", &built["hidden"], "t.hidden")] {
        let manifest = format!("{}/manifest.json", snapshot["path"].as_str().unwrap());
        let expected = std::fs::read_to_string(golden(&format!("built-3/{name}.json")));
        assert_eq!(project.read(&manifest), expected.unwrap());
        assert!(is_valid(&manifest));
        project.sh(&format!("jq . {manifest} > pretty.json; $STILLFRAME diff {tag} pretty.json; $STILLFRAME ls {tag}
            $STILLFRAME export {tag} --format in-toto -o -; $STILLFRAME pack {tag} -o {name}.tar; $STILLFRAME verify {name}.tar
            $STILLFRAME materialize {tag} --tar - | tar -t; $STILLFRAME restore {tag} restored"));
    }
    assert_eq!(project.sh("ls restored"), "built\ndeps\nlock\nrun-tests\nsrc\ntests\n");

    let twin = std::fs::read_to_string(golden("built-3/twin.json")).unwrap();
    for (from, to, words) in [
        ("manifest/3", "manifest/2", "must be stillframe-manifest/3"),
        ("\"passes\":1", "\"passes\":0", "needs no pass"),
        ("tests::zero", "tests::a", "out of order"),
        ("\"report\":\"*.xml\",", "", "required tests"),
        ("[\"old\"]", "[\"tests/sum/a\"]", "in the way"),
        ("[\"old\"]", "[\"../old\"]", "not a plain relative path"),
        ("\n\"deleted\":[\"old\"],", "", "must have `deleted`"),
    ] {
        project.write("bad.json", twin.replace(from, to));
        project.run("diff bad.json t.hidden").fails(2, "invalid_manifest").saying(words);
    }
}
