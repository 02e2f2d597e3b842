import pytest

from builder.util import invocation, masking


@pytest.fixture(autouse=True)
def no_earlier_secrets(monkeypatch):
    """A process never forgets a secret, so one test's would be masked in another's output."""
    monkeypatch.setattr(masking, "_SECRETS", masking._Secrets())


@pytest.fixture(autouse=True)
def own_invocation():
    """Code that no command started shares one invocation, which a single test's error would leave interrupted."""
    with invocation.entered(invocation.Invocation()):
        yield
