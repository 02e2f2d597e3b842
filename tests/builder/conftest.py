import pytest

from builder.util import masking


@pytest.fixture(autouse=True)
def no_earlier_secrets(monkeypatch):
    """A process never forgets a secret, so one test's would be masked in another's output."""
    monkeypatch.setattr(masking, "_SECRETS", masking._Secrets())
