//! OCI layouts, judged by a real registry, skopeo and umoci.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::Value;

use crate::archives::{GOLDEN, awkward};
use crate::support::{Run, World, args, brief, capped, has, listing, names};

fn blob(layout: &str, digest: &Value) -> String {
    format!("{layout}/blobs/{}", digest.as_str().unwrap().replace(':', "/"))
}

/// Packs `snapshot` into `images`, and gives its OCI manifest.
fn pack(world: &World, snapshot: &str, tag: &str) -> Value {
    let packed = world.run(&format!("pack {snapshot} --oci images:{tag}")).ok();
    serde_json::from_str(&world.read(blob("images", &packed["image"]["digest"]))).unwrap()
}

/// A registry on a loopback port of the kernel's choice.
struct Registry(Child, String);

impl Registry {
    fn start(world: &World) -> Self {
        let storage = format!("storage: {{filesystem: {{rootdirectory: {:?}}}}}", world.path("r"));
        world.write("r.yml", format!("version: 0.1\n{storage}\nhttp: {{addr: '127.0.0.1:0'}}\n"));
        let mut serve = world.command("docker-registry");
        serve.args(["serve", "r.yml"]).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut registry = Self(serve.spawn().unwrap(), String::new());
        let mut log =
            BufReader::new(registry.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address =
            |line: String| Some(line.split_once("listening on ")?.1.split('"').next()?.to_owned());
        registry.1 = log.find_map(address).expect("the registry did not start");
        std::thread::spawn(|| log.count());
        registry
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_worker_pulls_by_digest_and_verifies_with_the_public_key_alone() {
    if !(has("docker-registry") && has("skopeo")) {
        return;
    }
    let (builder, worker) = (awkward(World::new()), World::new());
    let id = builder.capture()["id"].clone();
    let digest = builder.sh("$STILLFRAME pack snap --oci images:v1");
    let registry = Registry::start(&builder);
    let repository = format!("docker://{}/tasks", registry.1);
    builder.sh(&format!("skopeo copy --dest-tls-verify=false oci:images:v1 {repository}:v1"));
    worker.write("builder.pub", builder.sh("$STILLFRAME key"));
    worker.sh(&format!("skopeo copy --src-tls-verify=false {repository}@{} oci:in", digest.trim()));
    worker.run("unpack --oci in -o out").fails(1, "unknown_signer");
    assert_eq!(worker.run("unpack --oci in -o out --signer builder.pub").ok()["id"], id);
    worker.run("verify out --signer builder.pub").ok();
    assert_eq!(listing(&worker.path("out")).len(), listing(&builder.path("snap")).len());
}

#[test]
fn umoci_unpacks_a_snapshot_that_verifies() {
    if has("umoci") {
        let world = awkward(World::new().with_sample());
        world.run("capture src -o whole --no-sync").ok();
        world.run("capture src data.txt --mount bin:deep/in/bin -o parts --no-sync").ok();
        world.sh("umoci init --layout images; for s in whole parts; do
            $STILLFRAME pack $s --oci images:$s
            umoci unpack --rootless --image images:$s $s.bundle; $STILLFRAME verify $s.bundle/rootfs
            done");
    }
}

#[test]
fn snapshots_that_share_a_root_share_its_blob() {
    let world = World::new().with_sample();
    world.write("src/other", "x");
    world.run("capture src data.txt --mount bin:deep/bin -o a --no-sync").ok();
    world.run("capture src other --mount bin:deep/bin -o b --no-sync --hash blake3").ok();
    let (a, b) = (pack(&world, "a", "a"), pack(&world, "b", "b"));
    assert_eq!(a["layers"][1], b["layers"][0]);
    // Two manifests, two configs, two top layers and three roots.
    assert_eq!(names(&world.path("images/blobs/sha256")).len(), 9);
    assert_eq!(pack(&world, "a", "again"), a);
    for tag in ["a", "b"] {
        world.run(&format!("unpack --oci images:{tag} -o {tag}.out")).ok();
        assert_eq!(
            listing(&world.path(format!("{tag}.out/tree"))),
            listing(&world.path(tag).join("tree"))
        );
    }
    world.run("unpack --oci images -o out").fails(2, "not_found").saying("\"again\"");
    let moved = world.run("pack b --oci images:a").ok();
    assert!(moved["warnings"][0].as_str().unwrap().contains("was moved"));
    assert_eq!(world.run("unpack --oci images:a -o out").ok()["id"], moved["id"]);
}

#[test]
fn rival_packs_all_end_up_in_the_index() {
    let world = World::new().with_sample();
    world.capture();
    world.sh("seq 8 | xargs -P8 -I{} $STILLFRAME pack snap --oci images:t{}");
    let index: Value = serde_json::from_str(&world.read("images/index.json")).unwrap();
    assert_eq!(index["manifests"].as_array().unwrap().len(), 8);
    world.assert_no_staging();
}

#[test]
fn damage_to_any_blob_is_refused_and_packing_again_mends_it() {
    let world = World::new().with_sample();
    world.capture();
    pack(&world, "snap", "v1");
    for name in names(&world.path("images/blobs/sha256")) {
        let path = world.path("images/blobs/sha256").join(name);
        let mut bytes = fs::read(&path).unwrap();
        // In a layer this is gzip's time stamp, which only the digest covers.
        bytes[5] ^= 1;
        fs::write(&path, &bytes).unwrap();
        world.run("unpack --oci images -o out").fails(2, "invalid_archive").saying("digest");
        fs::remove_file(&path).unwrap();
        world.run("unpack --oci images -o out").fails(2, "invalid_archive").saying("missing");
        fs::write(&path, &bytes[1..]).unwrap();
        world.assert_nothing_at("out");
        pack(&world, "snap", "v1");
    }
    world.run("unpack --oci images -o out").ok();
}

#[test]
fn whiteouts_bad_tags_and_other_folders_are_refused() {
    let world = World::new().with_sample();
    world.capture();
    world.run("pack snap --oci src").fails(4, "output_exists");
    world.run("pack snap --oci snap/images").fails(4, "output_inside_source");
    world.run("pack snap --oci images:-x").fails(2, "usage");
    world.run("unpack --oci src -o out").fails(2, "invalid_archive");
    world.write("src/bin/.wh.run", "");
    world.run("capture src -o white --no-sync").ok();
    world.run("pack white --oci images").fails(4, "unsupported_name").naming(&["bin/.wh.run"]);
    world.assert_nothing_at("images");
}

#[test]
fn the_golden_image_is_read() {
    let world = World::new();
    let (image, signer) = (format!("{GOLDEN}/image:v1"), format!("{GOLDEN}/signer.pub"));
    world.run_args(args!["unpack", "--oci", image, "--signer", signer, "-o", "out"]).ok();
    assert_eq!(world.read("out/tree/data.txt"), "hello");
}

#[test]
fn the_smallest_roots_share_a_layer_once_docker_would_refuse_the_image() {
    let world = World::new();
    world.sh("cd src; for n in {100..229}; do mkdir $n; echo $n > $n/f; done; seq 999 > 229/f");
    let layers = |name: &str, last: usize| {
        let roots: Vec<_> = (100..last).chain([229]).map(|n| n.to_string()).collect();
        world.run(&format!("capture src {} -o {name} --no-sync", roots.join(" "))).ok();
        pack(&world, name, name)["layers"].as_array().unwrap().clone()
    };
    let (fitting, many) = (layers("fitting", 223), layers("many", 229));
    assert_eq!([fitting.len(), many.len()], [125, 125]);
    assert_eq!(fitting[123], many[122], "the largest root keeps a layer of its own");
    world.run("unpack --oci images:many -o out").ok();
    assert_eq!(listing(&world.path("out/tree")), listing(&world.path("many/tree")));
}

#[test]
fn tags_are_those_that_skopeo_takes() {
    let world = World::new().with_sample();
    let id = world.capture()["id"].take();
    if !has("skopeo") {
        return;
    }
    pack(&world, "snap", "v1");
    let refused = ["a__b", "_a", "a-", "a---b", "a.-b", "a/", "a//b", "é"];
    for tag in refused.into_iter().chain(["a--b", "a_b+c@d", "example.test/tasks:v1", "a:b/c"]) {
        let copy = ["copy", "-q", "oci:images:v1", &format!("oci:theirs:{tag}")];
        let is_legal = world.command("skopeo").args(copy).output().unwrap().status.success();
        assert_eq!(is_legal, !refused.contains(&tag), "{tag}");
        let packed = world.run(&format!("pack snap --oci images:{tag}"));
        if is_legal {
            assert_eq!(packed.ok()["image"]["tag"], tag);
            assert_eq!(world.run(&format!("unpack --oci theirs:{tag}")).ok()["id"], id);
        } else {
            packed.fails(2, "usage");
        }
    }
    // Layouts that already have such a tag stay readable.
    world.sh(r#"sed -i 's/"v1"/"a__b"/' images/index.json"#);
    world.run("unpack --oci images:a__b").ok();
}

#[test]
fn a_folder_may_have_a_colon_in_its_name() {
    let world = World::new().with_sample();
    world.capture();
    let packed = world.run("pack snap --oci at-12:30/images:v1").ok();
    assert!(packed["warnings"][0].as_str().unwrap().contains("make the layout's folder first"));
    world.sh("mkdir at-12");
    world.run("unpack --oci at-12:30/images:v1").ok();
    assert_eq!(world.run("pack snap --oci at-12:a/b:v1").ok()["image"]["tag"], "a/b:v1");
}

#[test]
fn a_layouts_json_and_its_layers_cost_little() {
    let world = World::new().with_sample();
    world.capture();
    let mut manifest = pack(&world, "snap", "v1");
    let unpack = || brief(capped(&world, "unpack --oci images -o out").outcome());
    let list = |manifest: &str, rest: &str| {
        world.write("blob", manifest);
        let digest = Value::from(format!("sha256:{}", &world.sh("sha256sum blob")[..64]));
        world.write(blob("images", &digest), manifest);
        let listed =
            format!(r#"{{"mediaType":"","digest":{digest},"size":{}{rest}}}"#, manifest.len());
        world
            .write("images/index.json", format!(r#"{{"schemaVersion":2,"manifests":[{listed}]}}"#));
    };
    list("{}", &format!(r#","unknown":[{}0]"#, r#"{"":0},"#.repeat(150_000)));
    unpack().fails(2, "invalid_archive").saying("missing field");
    list(&format!(r#"{{"layers":"{}"}}"#, "x".repeat(1 << 20)), "");
    unpack().fails(2, "invalid_archive").saying("invalid type");
    list("{}", &" ".repeat(16 << 20));
    unpack().fails(2, "invalid_archive").saying("is over");

    world.write("empty", [0; 1024]);
    let digest = Value::from(format!("sha256:{}", &world.sh("sha256sum empty")[..64]));
    world.write(blob("images", &digest), [0; 1024]);
    let empty = serde_json::json!({"mediaType": "", "digest": digest, "size": 1024});
    manifest["layers"].as_array_mut().unwrap().splice(..0, vec![empty; 126]);
    list(&manifest.to_string(), "");
    unpack().fails(2, "invalid_archive").saying("128 layers");
    world.assert_nothing_at("out");
}

#[test]
fn a_layout_made_of_links_is_read() {
    let world = World::new().with_sample();
    let id = world.capture()["id"].take();
    world.run("pack snap --oci image").ok();
    world.sh("cp -rs $PWD/image linked; mkdir shallow; ln -s $PWD/image/* shallow");
    for layout in ["linked", "shallow"] {
        assert_eq!(world.run(&format!("unpack --oci {layout}")).ok()["id"], id);
    }
}
