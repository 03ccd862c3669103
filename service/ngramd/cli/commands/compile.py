"""The command that fills the kernel cache: compile."""

import click

from ngramd.cli.output import should_show_progress


@click.command("compile")
@click.option("--jobs", type=click.IntRange(min=1), help="Processes.  [default: one per core]")
def compile_all_kernels(jobs: int | None) -> None:
    """Compile the kernels now, not at first use.

    Run it once after installing, or when building an image. The machine code is cached in
    NUMBA_CACHE_DIR if that is set, else in the package or in ~/.cache/ngramd.
    """
    from ngramd.api.json_input import check_structure
    from ngramd.compilation.processes import compile_kernels
    from ngramd.schema.limits import Limits

    if should_show_progress():
        click.echo("Compiling the kernels. This takes a few minutes.", err=True)
    compile_kernels(jobs)
    check_structure(b"{}", Limits())  # the server's own kernel
