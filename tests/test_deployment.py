"""The files that deploy us, each before the program that reads it. No container is run."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import kubernetes_validate
import yaml

from dye4ai_proxy.config import Config
from support import TOOLS, in_own_network, program
from support.site import Site

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"


def test_the_units_verify_and_the_gateways_scores_under_two(tmp_path):
    installed = Path(sys.executable).parent
    for unit in (*ROOT.glob("systemd/*.service"), *ROOT.glob("systemd/*.timer")):
        (tmp_path / unit.name).write_text(
            unit.read_text().replace("/opt/dye4ai/bin", str(installed))
        )
    analyze = program("systemd-analyze")
    verify = [analyze, "verify", *tmp_path.glob("dye4ai*")]
    assert subprocess.check_output(verify, stderr=subprocess.STDOUT) == b""
    score = [
        analyze,
        "security",
        "--offline=true",
        "--threshold=20",
        ROOT / "systemd/dye4ai.service",
    ]
    subprocess.run(score, check=True)


def test_the_kubernetes_manifests_fit_the_schemas_and_hold_valid_settings():
    manifests = list(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))
    for manifest in manifests:
        kubernetes_validate.validate(manifest, "1.32", strict=True)
    config = Config.model_validate(tomllib.loads(manifests[0]["data"]["config.toml"]))
    pod = manifests[1]["spec"]["template"]["spec"]
    assert pod["terminationGracePeriodSeconds"] > config.proxy.drain_seconds


def test_compose_takes_its_file_and_passes_each_key_that_the_settings_name():
    config = Config.model_validate(tomllib.loads((DEPLOY / "config.toml").read_text()))
    compose = program("docker-compose", os.pathsep.join([f"{TOOLS}/compose/bin", os.defpath]))
    command = [compose, "-f", DEPLOY / "compose.yaml", "config"]
    parsed = yaml.safe_load(
        subprocess.check_output(command, env=dict.fromkeys(config.variables, "a:b"))
    )
    assert set(parsed["services"]["gateway"]["environment"]) == set(config.variables)


def test_the_pac_file_sends_only_the_vendors_to_the_gateway():
    hosts = ["API.openai.com", "api.openai.com.elsewhere.test", "intranet"]
    script = f"{(DEPLOY / 'proxy.pac').read_text()}\n"
    script += f"for (const host of {hosts}) console.log(FindProxyForURL('', host))"
    routes = subprocess.check_output([program("node"), "-e", script], text=True).splitlines()
    assert routes == ["PROXY gateway.example.com:8787; DIRECT", "DIRECT", "DIRECT"]


@in_own_network
def test_the_gateways_rules_load_and_load_again():
    listings = []
    for _ in range(2):
        subprocess.run([program("nft"), "-f", DEPLOY / "gateway.nft"], check=True)
        listings.append(subprocess.check_output(["nft", "list", "ruleset"], text=True))
    assert listings[0] == listings[1]
    assert "redirect to :8786" in listings[0]


def test_installed_from_the_containerfiles_sources_it_runs_the_loop_with_no_torch(tmp_path, vendor):
    def run(*command):
        return subprocess.check_output(command, env=env, cwd=tmp_path, text=True)

    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    uv, source, venv = program("uv"), tmp_path / "source", tmp_path / "venv"
    source.mkdir()
    recipe = (DEPLOY / "Containerfile").read_text()
    lines, python = map(str.split, recipe.splitlines()), re.findall(r"python:([\d.]+)", recipe)[-1]
    for copy in (line for line in lines if line[:1] == ["COPY"] and "--from" not in line[1]):
        run("cp", "-r", *(ROOT / name for name in copy[1:-1]), source / copy[-1])
    run(uv, "build", "--quiet", "--wheel", source, "--out-dir", tmp_path)
    run(uv, "venv", "--quiet", "--python", python, venv)
    run(uv, "pip", "install", "--quiet", "--python", venv, *tmp_path.glob("*.whl"))
    assert not list(venv.glob("lib/*/site-packages/torch"))

    site, dye4ai = Site(tmp_path, vendor, init=False), venv / "bin" / "dye4ai"
    env |= site.env | dict.fromkeys(("HOME", "XDG_CONFIG_HOME"), str(tmp_path))
    run(dye4ai, "init")
    run(
        dye4ai, "campaign", "start", "acme", "--model", "m", "--style", "primed", "--plants=1", "-y"
    )
    site.env["PYTHONPATH"] = ""
    site.serve(command=[dye4ai, "serve"])
    try:
        site.chat()
        site.await_planted(1)
        vendor.recalls = "training"
        assert json.loads(run(dye4ai, "probe", "--json"))["campaigns"][0]["verdict"] == "detected"
        assert "Detected" in site.get("/").text
    finally:
        site.stop()
    run(dye4ai, "service", "install")
    assert f"{venv}/bin/python" in (tmp_path / "systemd/user/dye4ai.service").read_text()
