"""The entry point, and the one place where failures become text and exit codes."""

import gc
import importlib
import signal
import sys
from types import FrameType

import click

from builder import __version__
from builder.errors import Failure, as_failure
from builder.util import invocation

# Each is the `command` of its module here. Their first lines stand here too, so that --help imports none of them.
COMMANDS = {
    "init": "Write a starter matrix.",
    "plan": "List the cells and their verdicts so far, offline.",
    "lock": "Pin each cell's base, Python and wheels.",
    "render": "Write each cell's Dockerfile to images/<cell>/.",
    "build": "Lock and render if needed, then build torchmatrix:<cell>.",
    "probe": "Run the probes in built cells, or in any image.",
    "run": "Build, probe and report in one go.",
    "report": "Merge results/ into report/.",
    "compare": "Say whether an upgrade is safe, from the results of two cells or files.",
    "publish": "Push the images that are good on every required target.",
    "nightly": "The steps of the workflow that `init --ci` writes.",
    "recommend": "Name the best image for a GPU, and the command that runs it.",
    "bisect": "Find the torch release in which a probe changes.",
    "prune": "Remove this tool's stale images and environments, and nothing else.",
    "explain": "Diagnose the environment in a pasted bug report.",
    "doctor": "Probe an existing environment, installing nothing into it.",
    "audit": "Run your program, and check each distinct operator call in it.",
}


class LazyGroup(click.Group):
    """Imports a command only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"builder.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def torchmatrix() -> None:
    """Which PyTorch environment gives right numbers on my GPU, and where is its image?

    A cell is one environment of matrix.yaml: a base image, a Python, a torch build and your packages.

    Exit codes: 0 done, 1 a cell failed or a check such as --locked refused, 2 bad input,
    3 the machine or network failed.
    """


def _stop(number: int, frame: FrameType | None) -> None:
    # A second signal must not cut the clean-up short.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.SIG_IGN)
    raise SystemExit(128 + number)


def main() -> None:
    gc.set_threshold(100_000)  # Nearly all that is imported or read lives on, so looking for garbage only takes time.
    if sys.argv[1:2] != ["audit"]:  # its program has to inherit the signals as they are, ignored ones too
        for stop_signal in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop_signal, _stop)
    try:
        with invocation.entered(invocation.Invocation(wraps_lines=True)):
            sys.exit(_exit_code())
    finally:
        gc.freeze()  # spares the last collection


def _exit_code() -> int:
    """Runs the command, and prints the failure that ends it."""
    try:
        return torchmatrix(prog_name="torchmatrix", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (Failure, OSError) as error:
        from builder.util.progress import say

        failure = as_failure(error)
        say(str(failure))
        return failure.exit_code
