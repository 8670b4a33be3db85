"""`kernwatch explain`."""

import re

import click

from kernwatch.cli.options import with_settings
from kernwatch.model.settings.root import Settings

LOWEST_SXID = 10_000


@click.command()
@click.argument("code", nargs=-1, required=True)
@with_settings()
def explain(settings: Settings, code: tuple[str, ...]) -> None:
    """Say what an Xid, SXid, condition, rule family or log line means, and what to do about it.

    \b
    Example:
      kernwatch explain 79
      kernwatch explain sxid 20034
      kernwatch explain disk.nvme
      kernwatch explain "nfs: server nas1 not responding, still trying"
    """
    words = " ".join(code).strip()
    named = _code_in(words)
    click.echo(_of_code(settings, *named) if named else _of_words(settings, words))


def _of_code(settings: Settings, family: str, number: int) -> str:
    from kernwatch.model.batches import Line
    from kernwatch.model.devices import Device
    from kernwatch.model.policy import Policy
    from kernwatch.model.signals import Signal
    from kernwatch.parsers.catalogue import load_catalogue
    from kernwatch.parsers.conditions import load_conditions
    from kernwatch.parsers.explanations import explanation
    from kernwatch.stream_app.engine.xids import of_sxid, of_xid

    policy = Policy(settings.rules, load_catalogue(), load_conditions())
    # The engine judges a line that says nothing but the code, so this never disagrees with it.
    bare = Signal(kind="gpu.xid", line=Line(text="", mono=0), code=number)
    if family == "Xid":
        verdict = of_xid(policy, number, bare, Device(), after_app_fault=False)
    else:
        verdict = of_sxid(policy, number, bare)
    return explanation(family, number, verdict.severity, verdict.action, verdict.advice, settings.rules)


def _of_words(settings: Settings, words: str) -> str:
    from difflib import get_close_matches

    from kernwatch.model.batches import KERNEL, Line
    from kernwatch.parsers import reference
    from kernwatch.parsers.messages import Parser
    from kernwatch.parsers.policy import load_policy
    from kernwatch.parsers.rules.lint import without_prefix

    policy = load_policy(settings)
    if text := reference.explain_name(words, policy) or reference.explain_name(words.lower(), policy):
        return text
    parser = Parser(settings.rules.patterns)
    for source in (KERNEL, *parser.units):
        signal = parser.parse(Line(text=without_prefix(words), mono=0, source=source))
        if signal and signal.rule:
            return reference.explain_rule(signal.rule, policy)
        if signal and signal.code is not None:
            return _of_code(settings, "Xid" if signal.kind == "gpu.xid" else "SXid", signal.code)
        if signal:
            known = reference.explain_name(signal.kind, policy)
            return known or f"This line is read as {signal.kind}; `kernwatch scan` judges it in its log."
    hint = "".join(f" Did you mean {near}?" for near in get_close_matches(words, reference.names(policy), 1))
    raise click.UsageError(
        f"{words[:80]!r} is no code, name or line that kernwatch knows; "
        f"give one such as 79, sxid 20034 or disk.nvme. To teach it a line, see docs/rules.md.{hint}"
    )


def _code_in(words: str) -> tuple[str, int] | None:
    match = re.fullmatch(r"(s?xid)?[ :=_-]*([0-9]{1,6}),?", words.lower())
    if match is None:
        return None
    number = int(match[2])
    is_switch = match[1] == "sxid" if match[1] else number >= LOWEST_SXID
    return "SXid" if is_switch else "Xid", number
