"""The forms that all output takes. A vendor's words never reach the terminal as a command."""

import json
from dataclasses import asdict

import click

_COLOURS = {"detected": "red", "retained": "yellow", "confounded": "yellow"}


def show_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=asdict))


def show_verdict(subject: str, verdict: str, p_value: float, reason: str) -> None:
    styled = click.style(verdict, fg=_COLOURS.get(verdict), bold=True)
    click.echo(f"\n{_printable(subject)}: {styled} (p = {p_value:.2g})\n  {reason}")


def row(label: str, text: str) -> None:
    click.echo(f"  {label:<12}{_printable(text)}")


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))
