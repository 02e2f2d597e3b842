from builder.results.models import Probe
from builder.results.reasons import failure


def test_a_reason_keeps_the_error_of_a_traceback_and_drops_its_stack():
    frames = '  File "train.py", line 9, in step\n    loss = model(batch)\n           ^^^^^^^^^^^^\n' * 20
    message = f"the command exited with code 1\nTraceback (most recent call last):\n{frames}ValueError: no data"
    reason = failure(Probe(id="user/train", status="wrong", message=message))
    assert reason.text == "user/train gave a wrong answer: the command exited with code 1 ValueError: no data."
