"""Bad input gets one error with its cause and mend. `Site.attempt` lets no traceback pass."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from dye4ai_proxy.cli import main
from dye4ai_proxy.config import Config, Section, read_toml
from dye4ai_proxy.conversation import Skip
from dye4ai_proxy.gateway.ca import Authority
from dye4ai_proxy.home import FIRST_CONFIG, Home
from dye4ai_proxy.presets import PRESETS
from support.vendor import COMPANY_KEY

VENDOR = '[vendors.acme]\nurl = "https://acme.test"\ndialect = "openai-chat"\n'
START = ("campaign", "start", "acme", "--model", "m", "--yes")


def error_of(result):
    assert result.exit_code == 1
    assert result.stdout == ""
    cause, mend = result.stderr.strip().split("\n")
    assert cause.startswith("Error: ")
    return f"{cause} {mend}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[dye]\nidle_second = 3", "no setting dye.idle_second. Did you mean idle_seconds?"),
        ("[vendor.acme]", "Did you mean vendors?"),
        ("[dye]\nidle_seconds = -1", "dye.idle_seconds: should be greater than or equal to 0"),
        ("[dye]\nidle_seconds = nan", "dye.idle_seconds"),
        ("[dye]\nidle_seconds = true", "dye.idle_seconds: should be a valid number"),
        ("[dye]\nprobe_every_seconds = 0", "greater than 0"),
        ('[budget]\ntokens_per_day = "many"', "budget.tokens_per_day: should be a valid integer"),
        ('[proxy]\nlisten = "8787"', "proxy.listen: should be an IP address and a port"),
        ('[proxy]\nlisten = "127.0.0.1:99999"', "proxy.listen"),
        ('[proxy]\nlisten = "0.0.0.0:8787"', "listen is not on loopback, so name its clients"),
        ("proxy = 3", "should be a section, headed [proxy]"),
        ('[vendors.acme]\ndialect = "gemini"', "vendors.acme.url is missing"),
        (VENDOR.replace("url", "uri"), "Did you mean url?"),
        (VENDOR.replace(".test", ".test/v1"), "with no path"),
        (VENDOR.replace("https://", ""), "should be a scheme"),
        (VENDOR.replace("openai-chat", "openai"), "should be 'openai-chat', 'openai-responses'"),
        (VENDOR.replace("acme]", '"a/b"]'), "letters, digits"),
        (VENDOR + f'api_key_env = "{COMPANY_KEY}"', "not the key itself"),
        (VENDOR + f'api_key = "{COMPANY_KEY}"', "Did you mean api_key_env?"),
        ('[dye]\nexclude_text = ["(open"]', "dye.exclude_text: should be a valid regular"),
        ('[dye]\nexclude_clients = "the lab"', "should be an address or a network"),
        ('[proxy]\nupstream = "http://localhost:8787"', "upstream names this proxy itself"),
        ('[proxy]\nupstream = "http://me:pw@corp:3128"', "with no path or login"),
        (VENDOR + 'probe_url = "https://other.test"', "probe_url needs probe_key_env"),
        (VENDOR + 'api_key_env = "ID"\naws_secret_env = "SECRET"', "signing needs aws_region"),
        ('[evidence]\ntimestamp_url = "tsa.test"', "timestamp_url: should be a URL"),
        ('[evidence]\ntimestamp_url = "https://tsa.test/a"', "go together"),
        ("[dye]\nidle_seconds = ", "is not valid TOML"),
    ],
)
def test_a_wrong_setting_is_named(site, text, message):
    (site.home / "config.toml").write_text(text)
    error = error_of(site.attempt("status", "--json"))
    assert message in error
    assert COMPANY_KEY not in error


def test_settings_read_the_same_however_they_were_saved(tmp_path):
    file = tmp_path / "config.toml"
    typed = VENDOR.replace("https://acme.test", "HTTPS://Acme.test:443/").replace("\n", "\r\n")
    parsed = []
    for content in (VENDOR.encode(), typed.encode("utf-8-sig")):
        file.write_bytes(content)
        parsed.append(Config.parse(read_toml(file), file))
    assert parsed[0] == parsed[1]


def test_the_first_config_shows_the_true_defaults(tmp_path):
    lines = FIRST_CONFIG.partition("# Only listed")[0].splitlines()[1:]
    (file := tmp_path / "config.toml").write_text("\n".join(x.removeprefix("# ") for x in lines))
    assert len(read_toml(file)["dye"]) == 5
    for name, section in Config.parse(read_toml(file), file):
        assert dict(section) == dict(getattr(Config(), name))


@pytest.mark.parametrize("command", [("serve",), ("probe",), START])
@pytest.mark.parametrize("variable", ["ACME_KEY", "ACME_PROBE"])
def test_a_missing_key_variable_is_named(site, command, variable):
    site.env[variable] = None
    assert f"{variable}, which vendors.acme." in error_of(site.attempt(*command))


@pytest.mark.parametrize(
    "setting", ["listen", "base_url_listen", "admin_listen", "transparent_listen"]
)
def test_a_taken_port_is_named(site, setting):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        site.configure(proxy={setting: address})
        with pytest.raises(AssertionError):
            site.serve()
    assert site.stop() == 1
    cause, mend = site.log_file.read_text().splitlines()
    assert cause == f"Error: Cannot listen on {address}: address already in use."
    assert mend.endswith(f"proxy.{setting}.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ("campaign", "start", "acne", "--model", "m"),
            "No vendor is called 'acne'. Use one of acme",
        ),
        ((*START, "--wordings", "nowhere.toml"), "Cannot read nowhere.toml"),
        ((*START, "--wordings", "/dev/null"), "holds no wordings"),
        ((*START, "--encoding", "hex"), "Add --style paper"),
        ((*START, "--style", "paper", "--baseline"), "Add --own-hints"),
        ((*START, "--model", " "), "--model is empty"),
        ((*START, "--model", "ft:gpt-5:acme::9x"), "Probe a public model"),
        ((*START, "--reserve", "--baseline"), "never probed"),
        ((*START, "--attach", "nowhere.pdf"), "Cannot use nowhere.pdf"),
        ((*START, "--witness", __file__), "not an Ed25519 public key"),
        (("campaign", "show", "acme"), "No campaign is called 'acme'"),
        (("campaign", "leak", "acme", "--at", "3/4/2027"), "Write it as 2027-01-31"),
        (("campaign", "leak", "acme", "--at", "2999-01-01"), "not a time in the past"),
        (("witness", "sign", __file__, "--out", "x"), "dye4ai witness request"),
        (("witness", "accept", __file__), "dye4ai witness sign"),
        (("evidence", "rerun", __file__, "--out", "x"), "dye4ai evidence challenge"),
        (("report", "--out", "nowhere/report.html"), "Cannot write nowhere/report.html"),
        (("report", "--out", "x", "--month", "2999-01"), "a month that has begun"),
        (("vendor", "add", "opnai"), "No preset is called 'opnai'"),
        (("vendor", "add", "azure"), "--resource RESOURCE"),
        (("vendor", "add", "openai", "--name", "acme"), "acme is already listed"),
        (("vendor", "add", "bedrock", "--region", "a/b"), "vendors.bedrock.url"),
        (("sim", "serve", "--listen", "here"), "--listen should be"),
        (("sim", "serve", "--replay", "nowhere.jsonl"), "Cannot use nowhere.jsonl"),
        (("sim", "serve", "--replay", __file__), "line 1 is not a dialogue"),
    ],
)
def test_wrong_arguments_start_nothing(site, arguments, message):
    assert message in error_of(site.attempt(*arguments))
    assert site.status()["campaigns"] == []


@pytest.mark.parametrize("command", [("serve",), ("status",), ("probe",), ("pause",), START])
def test_a_missing_home_points_to_init(site, tmp_path, command):
    site.env["DYE4AI_HOME"] = str(tmp_path / "elsewhere")
    assert "dye4ai init" in error_of(site.attempt(*command))
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dye.key", "Restore it from a backup"),
        ("vendor-root.pem", "vendors.acme.ca_file"),
        ("tls/mitmproxy-ca.pem", "--new-ca"),
    ],
)
def test_a_damaged_file_is_named(site, name, message):
    (site.home / name).write_text("damaged " * 200)
    assert message in error_of(site.attempt("serve"))


@pytest.mark.parametrize("lost", ["dye.key", "signing.key"])
def test_init_keeps_what_is_there_and_never_replaces_a_lost_key(site, lost):
    names = ("config.toml", "dye.key", "signing.key", "signing.pub", "ca.pem")
    before = [(site.home / name).read_bytes() for name in names]
    site.run("init")
    assert [(site.home / name).read_bytes() for name in names] == before
    (site.home / lost).unlink()
    assert "Restore it" in error_of(site.attempt("init"))


def test_a_vendor_that_the_ca_cannot_vouch_for_is_explained(site):
    site.configure(acme={"url": "https://new-vendor.test"})
    assert "Run `dye4ai init`, which adds it" in error_of(site.attempt("serve"))
    site.run("init")
    site.serve()


def test_every_preset_is_added_in_one_line_under_the_first_ca(site):
    with (site.home / "config.toml").open("a") as file:
        file.write("# A comment of mine")
    blanks = "--resource", "corp", "--region", "eu-west-1", "--project", "corp-1"
    for name in PRESETS:
        result = site.attempt("vendor", "add", name, *blanks)
        assert (result.exit_code, result.stderr) == (0, "")
    home = Home(site.home)
    assert "# A comment of mine\n" in home.config_file.read_text()
    assert list(home.config().vendors) == ["acme", *PRESETS]
    assert "/projects/corp-1/" in home.config().vendor("vertex").path
    assert not Authority.load(home).covers("s3.eu-west-1.amazonaws.com")


def test_init_lists_a_preset(site, tmp_path):
    site.env["DYE4AI_HOME"] = str(tmp_path / "new")
    for _ in range(2):
        site.run("init", "--vendor", "anthropic")
    assert (
        str(Home(tmp_path / "new").config().vendor("anthropic").url) == "https://api.anthropic.com"
    )


def test_help_loads_no_heavy_library():
    code = "import sys, dye4ai_proxy.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "mitmproxy", "aiohttp", "pydantic"}.intersection(loaded)


def test_the_docs_cover_every_setting_reason_and_command():
    docs = "".join(page.read_text() for page in Path(__file__).parents[1].glob("docs/*.md"))
    names = [name for section in Section.__subclasses__() for name in section.model_fields]
    wanted = [f"`{name}`" for name in {*names, *Skip} - set(Config.model_fields)]
    for name, command in main.commands.items():
        for subname, leaf in getattr(command, "commands", {"": command}).items():
            wanted.append(f"dye4ai {name} {subname}".strip())
            wanted += [one.opts[0] for one in leaf.params if not getattr(one, "hidden", True)]
    assert [name for name in wanted if name not in docs] == []
