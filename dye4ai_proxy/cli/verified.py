"""Prints what the verifier found."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import click

from dye4ai_proxy.cli.printing import row, show_json, show_verdict
from dye4ai_proxy.evidence.challenge import RerunFinding
from dye4ai_proxy.evidence.contents import conclude
from dye4ai_proxy.evidence.replay import Case


def show_verified(
    case: Case, reruns: Sequence[RerunFinding], trusted: Mapping[str, bool], *, as_json: bool
) -> None:
    """`trusted` says whether the reader named the witness and the root, or the bundle alone did."""
    found, reason = conclude(case), case.history.finding().reason
    if as_json:
        more = {"reason": reason, "witnessed": bool(found.witness), "trusted": trusted}
        show_json(asdict(found) | more | {"reruns": reruns})
        return
    click.echo("The bundle is whole, and its verdict follows from its answers.")
    show_verdict(found.url, found.verdict, found.p_value, reason)
    row("Campaign", f"{found.campaign}: {found.planted} plants, {found.looks} looks")
    row("Family", f"p = {found.p_family:.2g} over all the signer's campaigns")
    newer = "; none is known to be newer than the plants" * (not found.newer_model_tested)
    row("Models", (", ".join(found.models_tested) or "none") + newer)
    if found.missing_controls:
        row("Lacks", ", ".join(found.missing_controls))
    if found.witness:
        row("Witness", found.witness + ("" if trusted["witness"] else "; see --witness-key"))
    else:
        row("Witness", "unwitnessed, so the signer could have chosen the secret")
    doubt = ", under a root that only the bundle vouches for; see --timestamp-root"
    row(
        "Time-stamps",
        f"{found.timestamps}" + doubt * (bool(case.stamps) and not trusted["timestamps"]),
    )
    for rerun in reruns:
        late = ", after the secret was revealed" * (not rerun.before_reveal)
        row("Re-run", f"{rerun.verdict} (p = {rerun.p_value:.2g}) at {rerun.url}{late}")
        row("", f"signed by {rerun.key}")
