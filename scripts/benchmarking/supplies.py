"""Fetches or makes the peers and the workloads, once, in the benchmark's folder."""

import os
import random
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent.parent

DEBIAN_PEERS = {
    "/usr/bin/time": "time",
    "b3sum": "b3sum",
    "bwrap": "bubblewrap",
    "cc": "gcc",
    "git": "git",
    "jq": "jq",
    "mkfs.xfs": "xfsprogs",
    "mtree": "mtree-netbsd",
    "npm": "npm",
    "ostree": "ostree",
    "rsync": "rsync",
    "zstd": "zstd",
}
NPM_PACKAGES = "typescript@5 eslint@9 jest@29 webpack@5 lodash@4 rxjs@7 date-fns@3 core-js@3"
LINUX_TARBALL = Path("/usr/src/linux-source-6.1.tar.xz")


def run(*command: str | Path, cwd: Path | None = None) -> None:
    subprocess.run(command, check=True, cwd=cwd, stdout=subprocess.DEVNULL)


def install(packages: list[str]) -> None:
    if packages:
        sudo = [] if os.geteuid() == 0 else ["sudo"]
        run(*sudo, "apt-get", "update")
        run(*sudo, "apt-get", "install", "-y", "--no-install-recommends", *packages)


def prepare_tools(folder: Path, binary: Path | None, floor: Path | None) -> Path:
    """Returns a directory that holds stillframe, floor and cpz."""
    missing = [package for tool, package in DEBIAN_PEERS.items() if not shutil.which(tool)]
    install(missing + ([] if Path("/usr/include/openssl/sha.h").exists() else ["libssl-dev"]))
    tools = folder / "bin"
    if not (tools / "cpz").exists():
        run("cargo", "install", "--quiet", "cpz", "--root", folder)
    if binary is None:
        run("cargo", "build", "--quiet", "--release", "--locked", cwd=PROJECT)
    shutil.copy(binary or PROJECT / "target/release/stillframe", tools / "stillframe")
    run("cc", "-O2", "-pthread", floor or HERE / "floor.c", "-lcrypto", "-o", tools / "floor")
    return tools


def node_modules(tree: Path) -> None:
    project = tree.with_suffix(".npm")
    project.mkdir(exist_ok=True)
    (project / "package.json").write_text("{}")
    run("npm", "install", "--silent", "--ignore-scripts", *NPM_PACKAGES.split(), cwd=project)
    (project / "node_modules").replace(tree)


def linux(tree: Path) -> None:
    install([] if LINUX_TARBALL.exists() else ["linux-source-6.1"])
    run("tar", "-xf", LINUX_TARBALL, "-C", tree, "--strip-components=1", "--no-same-owner")
    # Debian adds a rule that ignores the whole tree. It would spare git its search for new files.
    ignores = tree / ".gitignore"
    ignores.write_text(ignores.read_text().replace("\n/*\n", "\n"))


def large_file(tree: Path) -> None:
    generator = random.Random(0)
    with (tree / "index.db").open("wb") as file:
        for _ in range(428):
            file.write(generator.randbytes(1 << 20))


def small_files(count: int, per_directory: int) -> Callable[[Path], None]:
    def make(tree: Path) -> None:
        generator = random.Random(0)
        for number in range(count):
            directory = tree if count <= per_directory else tree / f"d{number // per_directory:05}"
            if number % per_directory == 0:
                directory.mkdir(exist_ok=True)
            content = generator.randbytes(generator.randrange(50, 500))
            (directory / f"file-{number:06}.txt").write_bytes(content)

    return make


def project(tree: Path) -> None:
    (tree / "src").mkdir()
    small_files(2000, 100)(tree / "src")
    run("cp", "-a", prepare_workload(tree.parent.parent, "node_modules"), tree)


WORKLOADS: dict[str, Callable[[Path], None]] = {
    "node_modules": node_modules,
    "large-file": large_file,
    "linux": linux,
    "project": project,
    "one-directory": small_files(100_000, 100_000),
    "50k": small_files(50_000, 100),
    "500k": small_files(500_000, 100),
    "ten-files": small_files(10, 10),
}


def prepare_workload(folder: Path, name: str) -> Path:
    tree = folder / "workloads" / name
    if not tree.exists():
        unfinished = tree.with_suffix(".partial")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        WORKLOADS[name](unfinished)
        unfinished.rename(tree)
    return tree
