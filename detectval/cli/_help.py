"""How --help is laid out: whole summaries, and flags under their topics."""

from __future__ import annotations

import functools
from typing import Any

import click

from detectval._decisions import accepting

# A flag that is not named here, and is no TopicOption, is a command's own, and comes first.
TOPICS = {
    "Reading": "--accept",
    "Changing the labels": "",
    "Scoring": "",
    "Tracks": "",
    "Analyses": "--analyze --beta --target-precision --target-recall --slice-by --tags --frame-rate",
    "Runtime": "--ray",
    "The model, where its file does not say": "",
    "Before the network": "",
    "After the network": "",
    "Timing": """--timing --timed-threshold --frames --streams --warmup-calls --warmup-seconds --min-calls
        --min-seconds""",
    "Output": "--json --require --html --markdown --plots --csv --matches --save --draw",
}
_OWN = "Options"
_TOPIC_OF = {flag: topic for topic, flags in TOPICS.items() for flag in flags.split()}


class TopicOption(click.Option):
    """A flag that names its own topic, and says whether it lets code run."""

    def __init__(self, *arguments: Any, topic: str, runs_code: bool = False, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.topic, self.runs_code = topic, runs_code


class _Subcommand(click.Command):
    """A command that reads input, and so takes --accept."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.name != "demo":
            text = "Go on with the input as it is, despite these stops. A stop's message names its code."
            self.params.append(click.Option(["--accept"], multiple=True, metavar="CODE[,CODE]", help=text))

    def invoke(self, ctx: click.Context) -> Any:
        with accepting(ctx.params.pop("accept", ())):
            return super().invoke(ctx)

    def get_short_help_str(self, limit: int = 0) -> str:
        """The first paragraph, which click would cut to the line."""
        return " ".join((self.help or "").partition("\n\n")[0].split())

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows: dict[str, list[tuple[str, str]]] = {topic: [] for topic in (_OWN, *TOPICS)}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                named = _TOPIC_OF.get(parameter.opts[0], _OWN)
                rows[parameter.topic if isinstance(parameter, TopicOption) else named].append(row)
        for topic in filter(rows.get, rows):
            with formatter.section(topic):
                formatter.write_dl(rows[topic])


subcommand = functools.partial(click.command, cls=_Subcommand)
