"""`scenemem dataset`."""

from pathlib import Path

import click

DEFAULT_MODEL = "Qwen/Qwen2.5-VL-3B-Instruct"  # the one that ABot-Explorer fine-tunes


@click.command()
@click.argument("houses", type=click.Path(exists=True, path_type=Path))
@click.argument("output_directory", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--furniture",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Textured meshes that replace the boxes.",
)
@click.option("--count", type=click.IntRange(1), default=10_000, help="Use this many houses. Default: all.")
@click.option("--skip", type=click.IntRange(0), default=0, help="Skip this many houses at the start.")
@click.option("--samples", type=click.IntRange(1), default=50, show_default=True, help="Poses in each house.")
@click.option("--model", default=DEFAULT_MODEL, show_default=True, help="The VLM, which sets the coordinate format.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def command(
    houses: Path,
    output_directory: Path,
    furniture: Path | None,
    count: int,
    skip: int,
    samples: int,
    model: str,
    seed: int,
) -> None:
    """Render the explorer's SNA dataset, for fine-tuning a VLM with LLaMA-Factory.

    HOUSES is a file or directory of ProcTHOR houses, a furnished house or a GLB. OUTPUT_DIRECTORY must be new or empty.

    \b
      scenemem dataset data/houses sna/ --furniture data/furnished --count 20
    """
    from scenemem.agents.evaluation.worlds import read_sites
    from scenemem.agents.real.coordinate_formats import get_coordinate_format
    from scenemem.agents.rgb.sna_dataset import write_sna_dataset
    from scenemem.agents.sim.house import House

    sites = read_sites(houses, count, skip, furniture)
    furnished_houses = [site for site in sites if isinstance(site, House) and site.is_furnished]
    if len(furnished_houses) < len(sites):
        raise click.UsageError(f"{houses} has no textured houses: pass --furniture, a furnished house or a GLB file")
    sample_count = write_sna_dataset(furnished_houses, output_directory, get_coordinate_format(model), samples, seed)
    click.echo(f"Wrote {sample_count} samples to {output_directory}.")
