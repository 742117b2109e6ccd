"""The `dye4ai` command. Each command imports what it needs when it runs, to keep start-up short."""

import gc
import sys
from typing import Any, override

import click

from dye4ai_proxy.cli import (
    audit,
    ca,
    campaign,
    capture,
    doctor,
    evidence,
    home,
    inspect,
    key,
    report,
    serve,
    sim,
    storage,
    vendor,
    watermark,
    witness,
    workstation,
)
from dye4ai_proxy.errors import Dye4AIError


class _Explaining(click.Group):
    @override
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Dye4AIError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            if not error.filename:
                raise
            raise click.ClickException(
                f"Cannot use {error.filename}: {error.strerror}.\n"
                "Check its path and permissions, and the free space on its disk."
            ) from None


@click.group(
    cls=_Explaining,
    commands=[
        home.init,
        home.config,
        key.key,
        ca.ca,
        serve.serve,
        serve.reload,
        workstation.service,
        workstation.exec_,
        workstation.env,
        doctor.doctor,
        storage.backup,
        storage.restore,
        storage.ledger,
        vendor.vendor,
        campaign.campaign,
        inspect.inspect,
        capture.capture,
        audit.probe,
        audit.status,
        audit.pause,
        audit.resume,
        audit.events,
        report.report,
        evidence.evidence,
        witness.witness,
        sim.demo,
        sim.sim,
        watermark.watermark,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="dye4ai-proxy")
def main() -> None:
    """Find out whether an AI vendor trains on your traffic.

    Settings, keys and the ledger live in DYE4AI_HOME, by default your user's data folder.
    """


def run() -> None:
    """Be the whole process."""
    try:
        main()
    finally:
        # Python's last collections take a fifth of a short command's time. Only torch needs them.
        if "torch" not in sys.modules:
            gc.freeze()
