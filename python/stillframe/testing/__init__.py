"""The sandbox behind the pytest fixtures. It does not need pytest."""

from stillframe.testing._guard import SandboxViolation
from stillframe.testing._mocks import MockedFs
from stillframe.testing._sandbox import Event, Sandbox, SandboxFactory

__all__ = ["Event", "MockedFs", "Sandbox", "SandboxFactory", "SandboxViolation"]
