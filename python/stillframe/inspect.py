"""A sandbox and a scorer for Inspect. It needs the extra: `pip install stillframe[inspect]`.

Each sample with the sandbox `("stillframe", TAG)` gets a new workspace, and one sandbox that
stays up for all its commands. `resolved` scores it with `stillframe.grade`.
"""

from __future__ import annotations

import errno
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Literal, overload

import anyio
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, scorer, stderr
from inspect_ai.solver import TaskState
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandbox,
    sandboxenv,
)
from pydantic import BaseModel

from stillframe import InvalidInput, SystemFailure, aio

__all__ = ["Config", "Sandbox", "resolved"]


class Config(BaseModel, frozen=True, extra="forbid"):
    """Takes the place of the tag, to give options. They are those of `stillframe.Workspace`."""

    snapshot: str
    store: str | None = None
    folder: str | None = None
    """Where the workspaces are made. By default that is the temporary directory."""
    signer: tuple[str, ...] | None = None
    network: bool = False
    no_network: bool = False
    allow_port: tuple[int, ...] = ()
    allow_read: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    writable_mounts: bool = False
    copy_mounts: bool = False


@sandboxenv(name="stillframe")
class Sandbox(SandboxEnvironment):
    """One sample's sandbox. Inspect's `sandbox().as_type(Sandbox)` gives it."""

    def __init__(self, workspace: aio.Workspace, config: Config, held: AsyncExitStack) -> None:
        super().__init__()
        self.workspace = workspace
        """Has `checkpoint`, `rollback` and `patch`."""
        self.config = config
        self._held = held

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return Config(**config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        own = Config(snapshot=config) if isinstance(config, str) else config
        if not isinstance(own, Config):
            hint = 'write sandbox=("stillframe", TAG)'
            raise InvalidInput("usage", "the sandbox names no task", hint=hint)
        options = own.model_dump(exclude={"snapshot", "folder"})
        # A cancellation waits until all of this can be undone.
        with anyio.CancelScope(shield=True):
            async with AsyncExitStack() as held:
                folder = Path(tempfile.mkdtemp(prefix="stillframe-", dir=own.folder))
                held.push_async_callback(_remove, folder)
                # The workspace is thrown away, so nothing in it need reach the disk.
                new = aio.Workspace(
                    own.snapshot, folder / "work", persistent=True, no_sync=True, **options
                )
                made = cls(await held.enter_async_context(new), own, held.pop_all())
        return {"default": made}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                await environment.as_type(cls)._held.aclose()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        await self._refuse_other_user(user)
        variables = [f"{name}={value}" for name, value in (env or {}).items()]
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        try:
            done = await self.workspace.run(
                cmd, input=input, cwd=cwd, pass_env=variables, timeout=timeout, max_output=limit
            )
        except InvalidInput as error:
            if error.code == "command_not_executable":
                raise PermissionError(errno.EACCES, error.message, cmd[0]) from error
            # The model chose the command, so this is its failure and not the sample's.
            status = 127 if error.code == "command_not_found" else 1
            return ExecResult(False, status, "", f"{error.message}\n")
        except SystemFailure as error:
            if error.code != "sandbox_ended":
                raise
            raise SandboxUnavailableError(error.message) from error
        if done.timed_out:
            raise SandboxTimeoutError(
                f"Command timed out after {timeout} seconds", _text(done.output), reason="command"
            )
        return ExecResult(done.ok, done.status, _text(done.stdout), _text(done.stderr))

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        await self._refuse_other_user(user)
        await self.workspace.write_file(file, contents)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        await self._refuse_other_user(user)
        try:
            data = await self.workspace.read_file(
                file, max_bytes=SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
            )
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
            raise OutputLimitExceededError(
                SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None
            ) from error
        return data.decode() if text else data

    async def _refuse_other_user(self, user: str | None) -> None:
        if user is not None:
            own = await self.workspace.run(["/bin/sh", "-c", "command -p id -u; command -p id -un"])
            if user not in _text(own.stdout).split():
                raise SandboxUserUnsupportedError(f"the sandbox has one user, which is not {user}")


@scorer(metrics=[accuracy(), stderr()])
def resolved() -> Scorer:
    """Scores a sample by the verdict on its workspace. If none is reached, the sample fails."""

    async def score(state: TaskState, target: Target) -> Score:
        own = sandbox().as_type(Sandbox)
        work = own.workspace
        graded = await aio.grade(
            work.snapshot, work.path, hidden=work.hidden, store=own.config.store
        )
        return Score(
            value=CORRECT if graded.resolved else INCORRECT,
            explanation=graded.reason,
            metadata={
                "failed": list(graded.failed),
                "ignored": [_text(bytes(path)) for path in graded.ignored],
                "patch_sha256": graded.patch_sha256,
                "id": graded.id,
                "hidden_id": graded.hidden_id,
            },
        )

    return score


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")


async def _remove(folder: Path) -> None:
    """An attempt can leave closed folders, and a tree too deep for `shutil.rmtree`."""
    await anyio.run_process(["chmod", "-R", "u+rwX", "--", folder], check=False)
    await anyio.run_process(["rm", "-rf", "--one-file-system", "--", folder])
