"""Restoring, patches, tags, shipping and whole task files."""

import json
import os
import pickle
import subprocess
import tarfile
from pathlib import Path

import pytest

import stillframe
from stillframe import Difference, _trees


def test_restore_and_undo(snapshot, app):
    (app / "notes.txt").unlink()
    (app / "new").write_text("new\n")
    os.mkfifo(app / "fifo")
    assert snapshot.restore(app, dry_run=True).undo is None and (app / "new").exists()

    restored = snapshot.restore(app)
    assert Difference(Path("new"), "removed") in restored.changes
    assert restored.unsaved == (stillframe.Unsaved(path=Path("fifo"), reason="special_file"),)
    assert stillframe.diff(snapshot, restored.dest) == ()
    stillframe.restore(restored.undo, app)
    assert sorted(os.listdir(app)) == ["new", "src"]


def test_a_patch_is_what_git_applies(snapshot, app, tmp_path):
    assert stillframe.patch(snapshot, app).data == b""
    (app / "notes.txt").write_bytes(b"caf\xe9\n" * 50_000)
    patch = stillframe.patch(snapshot, app)
    assert patch.files == 1 and [d.path for d in patch.differences] == [Path("notes.txt")]
    copy = snapshot.materialize(tmp_path / "copy").dest
    subprocess.run(["git", "apply"], input=patch.data, cwd=copy, check=True)
    assert stillframe.diff(copy, app) == ()

    written = stillframe.patch(snapshot, app, out=tmp_path / "file")
    assert (written.data, written.path.read_bytes()) == (None, patch.data)


def test_a_huge_patch_is_not_held_in_memory(snapshot, app, tmp_path, monkeypatch):
    monkeypatch.setattr(_trees, "_MAX_PATCH_IN_MEMORY", 1000)
    (app / "big").write_text("line\n" * 200_000)
    with pytest.raises(stillframe.Refused, match="out="):
        stillframe.patch(snapshot, app)
    assert stillframe.patch(snapshot, app, out=tmp_path / "file").files == 1


def test_tags(snapshot, app):
    assert stillframe.tag(snapshot, "suite/a").previous is None
    assert stillframe.tag(stillframe.capture(app, "src"), "suite/a").previous == snapshot.id
    stillframe.tag(snapshot, "suite/a.hidden")
    with pytest.raises(stillframe.InvalidInput, match="is not a tag"):
        stillframe.tag(snapshot, "--delete")
    assert stillframe.delete_tags("suite/a") == ("suite/a", "suite/a.hidden")
    assert stillframe.list_snapshots(tag="*") == ()


def test_pack_and_unpack(snapshot, tmp_path):
    (signer := tmp_path / "builder.pub").write_text(stillframe.key().public_key)
    assert stillframe.key().signer == snapshot.signer

    packed = stillframe.pack(snapshot, tmp_path / "it.tar.zst")
    assert (packed.id, packed.image) == (snapshot.id, None)
    far = {"store": tmp_path / "far", "signer": signer}
    assert stillframe.unpack(packed.output, tag="t", **far).signer == snapshot.signer
    assert stillframe.verify("t", **far).id == snapshot.id

    image = stillframe.pack(snapshot, oci=f"{tmp_path}/images:v1").image
    assert image.tag == "v1" and image.digest in (tmp_path / "images/index.json").read_text()
    assert stillframe.unpack(oci=tmp_path / "images", out=tmp_path / "out").id == snapshot.id


def test_a_delta_needs_its_base(snapshot, app, tmp_path):
    (app / "notes.txt").write_text("other\n")
    new = stillframe.capture(app)
    packed = stillframe.pack(new, tmp_path / "delta.tar", base=snapshot)
    assert packed.delta == stillframe.Delta(base=snapshot.id, files=1, bytes=6)
    with pytest.raises(stillframe.InvalidInput, match=snapshot.id):
        stillframe.unpack(packed.output, store=tmp_path / "far")

    stillframe.unpack(
        stillframe.pack(snapshot, tmp_path / "old.tar").output, store=tmp_path / "far"
    )
    unpacked = stillframe.unpack(packed.output, store=tmp_path / "far")
    assert (unpacked.id, unpacked.base) == (new.id, snapshot.id)


def test_trust(snapshot, tmp_path):
    (key := tmp_path / "builder.pub").write_text(stillframe.key().public_key)
    own = {"allowed_signers": tmp_path / "list"}
    assert stillframe.trust_add("builder", key, **own).changed
    (listed,) = stillframe.trust_list(**own).signers
    assert (listed.name, listed.signer) == ("builder", snapshot.verify(**own).signer)

    assert stillframe.trust_remove("self").changed
    assert not stillframe.trust_remove("self").changed
    with pytest.raises(stillframe.VerificationFailed):
        stillframe.verify(snapshot.path)


def test_no_share(snapshot, app):
    alone = stillframe.capture(app, "notes.txt", no_share=True)
    assert (alone.tree / "notes.txt").stat().st_nlink == 1


def test_the_limits_of_run_and_diff(snapshot, app, tmp_path):
    contract = {"contract": tmp_path / "contract.json", "update": True}
    with pytest.raises(stillframe.Refused) as by_run:
        stillframe.run(app, ["truncate", "-s", "2M", "big"], max_bytes="1M", **contract)
    with pytest.raises(stillframe.Refused) as by_diff:
        stillframe.diff(snapshot, app, max_bytes="1M")
    assert by_run.value.code == by_diff.value.code == "byte_limit"


def test_export_and_tar(snapshot, tmp_path):
    sums = stillframe.export(snapshot, tmp_path / "sums", format="checksums").output
    subprocess.run(["sha256sum", "--strict", "-c", sums], cwd=snapshot.tree, check=True)
    with tarfile.open(stillframe.materialize(snapshot, tar=tmp_path / "it.tar").dest) as archive:
        assert archive.extractfile("notes.txt").read() == b"notes\n"


def test_every_task_has_its_own_outcome(tasks):
    tasks.write_text(tasks.read_text() + "    - {id: lost, repo: repo, sandbox_copy: [missing]}")
    captured = pickle.loads(pickle.dumps(stillframe.capture_tasks(tasks, tag="suite/{task}")))
    assert list(captured) == ["t1", "lost"] and "lost" in captured
    assert captured["t1"].hidden.tags == ("suite/t1.hidden",)
    assert captured["t1"].hidden.id == stillframe.capture_task(tasks, "t1").hidden.id
    assert [(task, error.code) for task, error in captured.failures.items()] == [
        ("lost", "not_found")
    ]
    for use in (dict, lambda tasks: tasks.get("lost"), lambda tasks: list(tasks.values())):
        with pytest.raises(stillframe.InvalidInput, match="missing"):
            use(captured)

    tasks.write_text("- [")
    with pytest.raises(stillframe.InvalidInput):
        stillframe.capture_tasks(tasks)


def test_roots(app, tmp_path):
    def capture(out):
        return stillframe.capture(app, "notes.txt", mounts={"src": "lib"}, scratch="tmp", out=out)

    def rewrite(snapshot, edit):
        file = snapshot.path / "manifest.json"
        file.chmod(0o644)
        file.write_text(edit(file.read_text()))
        return snapshot

    roots = capture(tmp_path / "a").roots
    assert [(str(r.source), str(r.target), r.role, r.scratch) for r in roots] == [
        ("src", "lib", "mount", (Path("tmp"),)),
        ("notes.txt", "notes.txt", "copy", ()),
    ]
    indented = rewrite(capture(tmp_path / "b"), lambda text: json.dumps(json.loads(text), indent=1))
    assert indented.roots == roots
    forged = rewrite(capture(tmp_path / "c"), lambda text: text.replace('"src"', '"other"'))
    with pytest.raises(stillframe.VerificationFailed):
        _ = forged.roots
