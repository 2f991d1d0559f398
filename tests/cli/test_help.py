import re

import click
import pytest

from detectval.cli import main
from detectval.cli._help import TOPICS

COMMANDS = {name: main.get_command(None, name) for name in main.list_commands(None)}


def flags_of(command):
    return [each.opts[0] for each in command.params if isinstance(each, click.Option)]


def test_summaries_are_whole(cli):
    listed = " ".join(cli("--help").stdout.split())
    for name, command in COMMANDS.items():
        assert " ".join([name, *command.help.partition("\n\n")[0].split()]) in listed


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_stands_once_in_a_group_that_is_quick_to_read(cli, name):
    groups = re.split(r"^\S.*:$", cli(name, "--help").stdout, flags=re.MULTILINE)[1:]
    listed = [re.findall(r"^  (-[\w-]+)", group, re.MULTILINE) for group in groups]
    assert sorted(flag for group in listed for flag in group) == sorted([*flags_of(COMMANDS[name]), "-h"])
    assert max(map(len, listed)) <= 16


def test_topics_name_only_flags_that_exist():
    known = {flag for command in COMMANDS.values() for flag in flags_of(command)}
    assert set(" ".join(TOPICS.values()).split()) <= known
