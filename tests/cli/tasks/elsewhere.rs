//! Roots that have a `from`.

use serde_json::json;

use crate::support::*;

fn with_cache(world: World) -> World {
    world.sh("mkdir -p app/deps cache/{deps,index} data; echo own | tee app/deps/own > app/main
        echo cached | tee cache/{deps/pkg,index/db} > data/rows");
    world
}

fn capture(world: &World, keys: &str) -> Outcome {
    world.write("t.yaml", format!("{{id: t, repo: app, {keys}}}"));
    world.run("capture --tasks t.yaml --task t --no-sync")
}

#[test]
fn a_root_is_read_from_its_own_directory_and_nests_with_the_others() {
    // On tmpfs stamps prove nothing, so both trees are confirmed by reading them again.
    for world in [World::new(), World::under("/dev/shm".as_ref())].map(with_cache) {
        let keys = "sandbox_copy: [., {from: data, source: rows}], \
                    sandbox_dependencies: {from: cache, source: '*'}";
        let first = capture(&world, keys).ok();
        let path = first["path"].as_str().unwrap();
        assert_eq!(world.manifest_paths(path).join(" "), "deps deps/pkg index index/db main rows");
        world.run(&format!("verify {path}")).ok();
        assert_eq!(capture(&world, keys).ok()["id"], first["id"]);
        world.write("cache/deps/pkg", "updated");
        let second = capture(&world, keys).ok();
        assert_eq!(
            world.read(format!("{}/tree/deps/pkg", second["path"].as_str().unwrap())),
            "updated"
        );

        let inner =
            capture(&world, "sandbox_copy: [{from: ., source: cache, target: .}, deps]").ok();
        assert_eq!(
            world.manifest_paths(inner["path"].as_str().unwrap()).join(" "),
            "deps deps/own index index/db"
        );
    }
}

#[test]
fn it_lies_over_a_checkout_and_must_exist() {
    let world = with_cache(World::new());
    world.sh("cd app; git init -q; git add -A; git commit -qm 1");
    let done = capture(
        &world,
        "sandbox_dependencies: {from: cache, source: deps}, stillframe: {checkout: true}",
    )
    .ok();
    let tree = world.path(done["path"].as_str().unwrap()).join("tree");
    assert_eq!((names(&tree.join("deps")), &done["warnings"]), (vec!["pkg".into()], &json!([])));
    capture(&world, "sandbox_dependencies: {from: absent, source: deps}").fails(2, "not_found");
}
