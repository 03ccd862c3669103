"""Conversion of errors and warnings to one line on standard error."""

import errno
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click
from click.exceptions import Exit, NoArgsIsHelpError

from ngramd.cli.signals import SIGNAL_EXIT_BASE
from ngramd.common.escapes import escape_controls
from ngramd.errors import NgramdError, NgramdWarning

RECOVERY_HINTS = {
    errno.ENOENT: "Check the path.",
    errno.ENOTDIR: "Check the path.",
    errno.ELOOP: "Remove the symbolic link loop, or choose another path.",
    errno.EISDIR: "Specify a file instead.",
    errno.EACCES: "Check its permissions, or choose another path.",
    errno.EROFS: "Choose a writable directory.",
    errno.ENOSPC: "Free some space, or write to another disk.",
}
_KEYWORD_ARGUMENT = re.compile(r'\b([a-z_]+)="([\w.+-]+)"')


class CommandError(click.ClickException):
    """A command failure, for which Click prints `Error: message` and exits with status 1."""

    def __init__(self, message: str) -> None:
        super().__init__(escape_controls(message))


class CommandLineError(CommandError):
    """A usage error, without the usage text that click prints above its own."""

    exit_code = click.UsageError.exit_code


@contextmanager
def report_errors(context: click.Context) -> Iterator[None]:
    """Convert usage, library, OS and memory errors to one-line click errors, and print warnings.

    Messages name the flags of the subcommand of `context`. Other exceptions propagate.
    """
    try:
        with _print_warnings():
            yield
    except NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "ngramd"
        problem = " ".join(error.format_message().split())
        period = "" if problem.endswith((".", "?", "?)")) else "."
        raise CommandLineError(f'{problem}{period} See "{command} --help".') from error
    except NgramdError as error:
        raise CommandError(_describe_library_error(error, _get_flags(context))) from error
    except BrokenPipeError:
        _discard_unwritable_output()
        raise Exit(SIGNAL_EXIT_BASE + signal.SIGPIPE) from None
    except OSError as error:
        _discard_unwritable_output()
        raise CommandError(_describe_os_error(error)) from error
    except RuntimeError as error:
        # Before Python 3.13, `Path.resolve` raises RuntimeError for a symbolic link loop.
        if isinstance(cause := error.__context__, OSError) and cause.errno == errno.ELOOP:
            raise CommandError(_describe_os_error(cause)) from error
        raise
    except MemoryError as error:
        raise CommandError("Out of memory. Free some, or use a smaller input or order.") from error


def _get_flags(context: click.Context) -> dict[str | None, str]:
    """Return the long flag of each option of the subcommand of `context`, by parameter name."""
    command = getattr(context.command, "commands", {}).get(context.invoked_subcommand)
    return {
        parameter.name: next(flag for flag in parameter.opts if flag.startswith("--"))
        for parameter in (command.params if command else ())
        if isinstance(parameter, click.Option)
    }


def _describe_library_error(error: NgramdError, flags: dict[str | None, str]) -> str:
    """Return the message of `error`, with the `flags` of the parameters that it names."""
    message = _KEYWORD_ARGUMENT.sub(
        lambda match: f"{flags[match[1]]} {match[2]}" if match[1] in flags else match[0], str(error)
    )
    flag = flags.get(getattr(error, "field", None))
    return message if flag is None or flag in message else f"{message} (Option: {flag})"


def _describe_os_error(error: OSError) -> str:
    if error.errno is None or error.strerror is None:
        return str(error)
    path = error.filename2 or error.filename  # in a rename, the user specified the target
    location = f"{path}: " if path else ""
    return f"{location}{error.strerror}. {RECOVERY_HINTS.get(error.errno, '')}".rstrip()


@contextmanager
def _print_warnings() -> Iterator[None]:
    def print_warning(message: Warning | str, category: type[Warning], *_location: object) -> None:
        label = "Warning" if issubclass(category, NgramdWarning) else category.__name__
        click.echo(f"{label}: {escape_controls(str(message))}", err=True)

    with warnings.catch_warnings(action="always", category=NgramdWarning):
        warnings.showwarning = print_warning  # type: ignore[assignment]
        yield


def _discard_unwritable_output() -> None:
    """Close standard output if it cannot be flushed; else Python prints an error at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()
