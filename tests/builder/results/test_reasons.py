from builder.results.models import Probe
from builder.results.reasons import failure


def test_a_reason_keeps_the_error_of_a_traceback_and_drops_its_stack():
    frames = '  File "train.py", line 9, in step\n    loss = model(batch)\n           ^^^^^^^^^^^^\n' * 20
    message = f"the command exited with code 1\nTraceback (most recent call last):\n{frames}ValueError: no data"
    reason = failure(Probe(id="user/train", status="wrong", message=message))
    assert reason.text == "user/train gave a wrong answer: the command exited with code 1; ValueError: no data."


def test_the_lines_of_a_message_do_not_run_into_each_other():
    message = "1 of 5 cases failed\n2 heads:\n  it died\nKnown fault: It corrupts the heap\nWhat to do: Upgrade"
    assert failure(Probe(id="attention", device="cpu", status="crash", message=message)).text == (
        "attention crashed: 1 of 5 cases failed; 2 heads: it died. Known fault: It corrupts the heap. "
        "What to do: Upgrade."
    )
