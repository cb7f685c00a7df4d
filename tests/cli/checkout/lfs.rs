//! Git LFS, with the real `git-lfs` to write the repository and to judge.

use super::{assert_equals_clone, capture, in_workspace, refused, repository};
use crate::support::{World, has, listing};

/// Sets `$object` to the stored content of `model.bin` at the tag `old`.
const OBJECT: &str = "object=$(find src/.git/lfs -name $(seq 1000 | sha256sum | cut -c-64))";

fn with_lfs() -> Option<World> {
    let world = has("git-lfs").then(repository)?;
    world.sh("cd src; echo early > plain.bin; git add -A; git commit -qm early; git lfs install
        git lfs track '*.bin'; seq 1000 > model.bin; chmod +x model.bin; : > empty.bin
        git lfs pointer --file version > pointer.txt 2> /dev/null
        git add .gitattributes {model,empty}.bin pointer.txt; git commit -qm lfs; git tag old
        seq 2000 > model.bin; git add --renormalize .; git commit -qm new");
    Some(world)
}

#[test]
fn content_comes_from_the_local_store() {
    let Some(world) = with_lfs() else { return };
    let before = listing(&world.path("src"));
    for hash in ["blake3", "sha256"] {
        capture(&world, &format!("src --ref old --hash {hash}"));
        assert_eq!(world.read("snap/tree/model.bin"), world.sh("seq 1000"));
    }
    assert_eq!(listing(&world.path("src")), before);
    assert_equals_clone(&world, "old");
    refused(&world, "src --ref old --max-bytes 3000", 4, "byte_limit").naming(&["model.bin"]);
}

#[test]
fn status_is_clean_without_the_users_own_filter() {
    let Some(world) = with_lfs() else { return };
    for flags in ["--checkout", "--git head"] {
        capture(&world, &format!("src {flags}"));
        let script = "export HOME=/nonexistent; git status -s; echo x >> model.bin; git status -s";
        assert_eq!(in_workspace(&world, script), " M model.bin\n");
    }
}

#[test]
fn a_store_that_is_borrowed_or_moved_is_found() {
    let Some(world) = with_lfs() else { return };
    let expected = capture(&world, "src --ref old")["id"].clone();
    world.sh("git clone -qn --shared src shared; git -C src worktree add -q ../linked v1");
    for root in ["shared", "linked"] {
        assert_eq!(capture(&world, &format!("{root} --ref old"))["id"], expected);
    }
    world.sh("mv src/.git/lfs elsewhere; git -C src config lfs.storage $PWD/elsewhere");
    assert_eq!(capture(&world, "src --ref old")["id"], expected);
}

#[test]
fn damaged_or_missing_content_is_named() {
    let Some(world) = with_lfs() else { return };
    for damage in ["sed -i s/999/666/", "truncate -s 9", "rm"] {
        world.sh(&format!("{OBJECT}; {damage} $object"));
        for hash in ["blake3", "sha256"] {
            let flags = format!("src --ref old --hash {hash}");
            refused(&world, &flags, 4, "missing_content").naming(&["model.bin"]);
        }
    }
    capture(&world, "src --ref old --exclude model.bin");
}

#[test]
fn content_that_needs_an_extension_is_refused() {
    let Some(world) = with_lfs() else { return };
    world.sh(r#"cd src; blob=$(git show old:model.bin | sed '2{h;s/oid/ext-0-zip/;G}' | git hash-object -w --stdin)
        git update-index --cacheinfo 100644,$blob,model.bin; git commit -qm extension"#);
    refused(&world, "src --checkout", 4, "missing_content").saying("extension");
}

#[test]
fn a_file_that_the_commit_does_not_fetch_stays_a_pointer_as_in_a_clone() {
    if !has("git-lfs") {
        return;
    }
    let world = World::new();
    world.sh(r"git lfs install --skip-repo; cd src; git init -q; git lfs track '*.bin'; mkdir big
        echo large > big/a.bin; echo small > b.bin; printf '[lfs]\nfetchexclude = other, big\n' > .lfsconfig
        git add -A; git commit -qm one; cd ..; git clone -q file://$PWD/src clone");
    for root in ["src", "clone"] {
        super::capture(&world, &format!("{root} --checkout"));
        for path in ["big/a.bin", "b.bin"] {
            assert_eq!(
                world.read(format!("snap/tree/{path}")),
                world.read(format!("clone/{path}"))
            );
        }
    }
    assert!(world.read("snap/tree/big/a.bin").starts_with("version "));
}
