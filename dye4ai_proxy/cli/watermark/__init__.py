"""`dye4ai watermark`. Each command reads its input before it loads a model."""

import click

from dye4ai_proxy.cli.watermark import distillation, image, text


@click.group(
    commands=[
        text.generate,
        text.rewrite,
        text.detect,
        distillation.wrap,
        distillation.serve,
        distillation.test,
        image.image,
    ]
)
def watermark() -> None:
    """Mark your own text, models and images, and recognise them later."""
