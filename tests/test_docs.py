"""The manual stays true: its commands parse, its settings load, its links lead somewhere."""

import re
import shlex
import tomllib
from pathlib import Path

import click
import pytest

from kernwatch.cli.main import kernwatch
from kernwatch.model.settings import reference
from kernwatch.model.settings.load import settings_from
from kernwatch.parsers.policy import load_policy
from kernwatch.sinks.factory import sections_of
from tests.support.processes import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONTEXT = click.Context(kernwatch)
COMMANDS = kernwatch.list_commands(CONTEXT)

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)


def command_lines(text):
    for line in text.replace("\\\n", " ").splitlines():
        if found := re.search(r"(?:^\s*(?:\w+=\S+ )*|\| |sudo |\$ |bin/)kernwatch ([^|>&;]*)", line):
            yield shlex.split(found[1], comments=True)


def parse(words):
    """Raises if click would refuse the line. Nothing runs."""
    command = kernwatch
    while isinstance(command, click.Group) and not words[0].startswith("-"):
        command, words = command.get_command(CONTEXT, words[0]), words[1:]
        assert command is not None
    _, left_over, _ = command.make_parser(click.Context(command)).parse_args(list(words))
    assert not left_over


@every_page
def test_commands_parse(page):
    for block in blocks(page, "sh") + blocks(page, "console"):
        for words in command_lines(block):
            parse(words)


@every_page
def test_settings_examples_load(page, tmp_path):
    (tmp_path / "secret").write_text("https://example.com/secret")
    for block in blocks(page, "toml"):
        tree = tomllib.loads(re.sub(r'"file:[^"]*"', f'"file:{tmp_path}/secret"', block))
        tree.pop("inventory", None)
        settings = settings_from(tree)
        assert load_policy(settings).rules is settings.rules
        assert sections_of(settings).keys() >= settings.sinks.keys()


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_every_test_that_the_manual_names_exists():
    named = {name for page in PAGES for name in re.findall(r"`(test_\w+)`", page.read_text())}
    source = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert named
    assert [name for name in named if f"def {name}(" not in source] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_readmes_report_is_real_output():
    [shown] = blocks(PAGES[0], "console")
    done = run("scan", "-", input=(ROOT / "deploy/examples/dmesg.txt").read_text())
    assert shown == f"$ sudo dmesg | kernwatch scan -\n{done.stdout}"


def test_the_first_rule_gives_the_report_that_the_page_shows(tmp_path):
    page = ROOT / "docs/rules.md"
    log, shown, *_ = blocks(page, "text")
    (tmp_path / "fan.log").write_text(log)
    (tmp_path / "kernwatch.toml").write_text(blocks(page, "toml")[0])
    assert shown in run("scan", tmp_path / "fan.log", "--config", tmp_path / "kernwatch.toml").stdout


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == reference.page() + "\n", "run `make docs`"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example_that_parses(name):
    _, _, examples = kernwatch.get_command(CONTEXT, name).help.partition("Example")
    lines = list(command_lines(examples))
    assert name in [words[0] for words in lines]
    for words in lines:
        parse(words)


def test_version_and_shell_completion():
    assert re.fullmatch(r"kernwatch \d+\.\d+\.\d+\n", run("--version").stdout)
    typed = {"_KERNWATCH_COMPLETE": "bash_complete", "COMP_WORDS": "kernwatch scan --js", "COMP_CWORD": "2"}
    assert run(env=typed).stdout == "plain,--json\n"
