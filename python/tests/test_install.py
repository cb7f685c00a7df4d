"""Installs the package as a user does, into a fresh virtual environment outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]

SUITE = """
import os, sys
import pytest
import stillframe

@pytest.mark.stillframe_strict
@pytest.mark.parametrize("n", range(4))
def test_it(n, sandbox, tmp_path):
    assert stillframe.find_binary().is_relative_to(sys.prefix)
    assert stillframe.__file__.startswith(sys.prefix)
    with stillframe.capture("app") as snapshot:
        assert stillframe.verify(snapshot.path).signer
        assert snapshot.materialize(tmp_path / "run").dest.is_dir()
        sandbox.load(snapshot)
    with sandbox.with_mocked_fs(), open(os.path.join("out", "n"), "w") as file:
        file.write(str(n))
    sandbox.assert_written("out/n", str(n))
    sandbox.assert_written("notes.txt", "notes\\n")

@pytest.mark.stillframe_strict
def test_escape(sandbox):
    with pytest.raises(OSError):
        open("escaped", "w")
"""


@pytest.fixture(autouse=True)
def installed_command(monkeypatch):
    monkeypatch.delenv("STILLFRAME_BINARY", raising=False)


def wheel(_folder=None):
    return os.environ.get("STILLFRAME_TEST_WHEEL") or pytest.skip("run scripts/test-python")


def git_url(folder):
    """A repository of the files as they are now, committed or not."""
    listed = subprocess.check_output(
        ["git", "ls-files", "-zco", "--exclude-standard"], cwd=CHECKOUT
    )
    for name in map(os.fsdecode, listed.split(b"\0")):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "All"]):
        subprocess.run([*git, *arguments], check=True)
    return f"git+{folder.as_uri()}"


def pip_install(python, *arguments):
    # The dev profile and the checkout's target folder leave only our own crate to compile.
    env = {
        "CARGO_TARGET_DIR": str(CHECKOUT / "target"),
        **os.environ,
        # Quicker, and cargo then keeps this build apart from the checkout's own.
        "MATURIN_PEP517_ARGS": (
            "--profile dev --config profile.dev.package.stillframe.debug-assertions=false"
        ),
        "CARGO_INCREMENTAL": "0",
        "CARGO_PROFILE_DEV_DEBUG": "false",
    }
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--python", python]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", *arguments], env=env, check=True)


@pytest.mark.parametrize("source", [wheel, git_url])
def test_a_fresh_environment_has_the_command_the_api_and_the_plugin(source, app, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    python = tmp_path / "env/bin/python"
    pip_install(python, source(tmp_path / "repository"), "pytest", "pytest-xdist")
    assert subprocess.check_output([tmp_path / "env/bin/stillframe", "-V"]).startswith(b"still")
    assert list((tmp_path / "env").glob("lib/*/site-packages/stillframe/py.typed"))

    (tmp_path / "test_suite.py").write_text(SUITE)
    for workers in ("-n0", "-n2"):
        done = subprocess.run(
            [python, "-m", "pytest", workers, f"--basetemp={tmp_path / workers}", "test_suite.py"],
            cwd=tmp_path,
            env={**os.environ, "PATH": ""},
            capture_output=True,
            text=True,
        )
        assert "1 failed, 4 passed in" in done.stdout, done.stdout + done.stderr
        assert "FAILED test_suite.py::test_escape" in done.stdout


def test_an_install_into_a_plain_folder_finds_its_command_and_needs_nothing_else(tmp_path):
    pip_install(sys.executable, "--target", tmp_path, wheel())
    script = "import stillframe, stillframe.testing; print(stillframe.find_binary(), end='')"
    found = subprocess.check_output([sys.executable, "-Sc", script], cwd=tmp_path, text=True)
    assert found == str(tmp_path / "bin/stillframe")
    assert {path.name.partition("-")[0] for path in tmp_path.iterdir()} == {"bin", "stillframe"}


OLD_SUITE = """
import contextlib
import pytest

def test_without_the_plugin():
    pass

def test_contract(sandbox):
    with sandbox.with_mocked_fs(), open("/report", "w") as file:
        file.write("x")
    sandbox.assert_contract("it.json")

@pytest.mark.stillframe_strict
def test_escape(sandbox):
    with contextlib.suppress(OSError):
        open("escaped", "w")
"""


@pytest.mark.parametrize("version", ["6.0.0", "6.2.5", "7.0.0"])
def test_the_plugin_works_under_an_old_pytest(version, tmp_path):
    pip_install(sys.executable, "--target", tmp_path / "site", f"pytest=={version}", wheel())
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/test_old.py").write_text(OLD_SUITE)
    # Before 6.2.5, pytest cannot rewrite assertions for any Python that we support.
    options = ["--assert=plain", "--strict-markers", "--stillframe-update", "--basetemp=tmp"]
    done = subprocess.run(
        [sys.executable, "-Sm", "pytest", *options, "suite"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert f"pytest-{version}" in done.stdout, done.stdout + done.stderr
    assert "1 failed, 2 passed in" in done.stdout, done.stdout + done.stderr
    assert "FAILED suite/test_old.py::test_escape" in done.stdout
    assert '"report"' in (tmp_path / "suite/it.json").read_text()
