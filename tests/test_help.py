import shlex

import click
import pytest
from click.testing import CliRunner

from captioner.cli import cli
from captioner.cli.train import ARCHS
from captioner.models.architectures import DECODERS
from captioner.runtime.matcher import MATCHING_ARCHS


def commands(command, words=()):
    yield words
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, (*words, name))


@pytest.mark.parametrize("words", list(commands(cli)), ids=" ".join)
def test_every_help_has_examples_whose_options_exist(words):
    lines = CliRunner().invoke(cli, [*words, "--help"]).stdout.splitlines()
    examples = [shlex.split(line)[1:] for line in lines if line.lstrip().startswith("captioner ")]
    assert examples
    for example in examples:
        assert tuple(example[: len(words)]) == words
        command = cli
        while isinstance(command, click.Group):
            command = command.commands[example.pop(0)]
        known = {flag for parameter in command.params for flag in parameter.opts}
        assert {word for word in example if word.startswith("-")} <= known


def test_train_offers_every_architecture():
    assert set(ARCHS) == {*DECODERS, *MATCHING_ARCHS}


def complete(instruction, **variables):
    environment = {"_CAPTIONER_COMPLETE": instruction, **variables}
    return CliRunner().invoke(cli, env=environment, prog_name="captioner").stdout


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_a_shell_gets_its_completion_script(shell):
    assert f"_CAPTIONER_COMPLETE={shell}_complete" in complete(f"{shell}_source")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ca", ["plain,caption"]),
        ("caption --side", ["plain,--sidecar"]),
        ("caption --sidecar x", ["plain,xmp", "plain,xmp-adobe"]),
        ("caption pho", ["file,pho"]),
        ("caption --model ru", ["file,ru"]),
        ("train --arch s", ["plain,spatial", "plain,soft", "plain,show-tell"]),
        ("train --recipe fi", ["plain,fine-tune"]),
        ("train --recipe ./fi", ["file,./fi"]),
    ],
)
def test_completion(typed, offered):
    place = str(len(typed.split()))
    found = complete("bash_complete", COMP_WORDS=f"captioner {typed}", COMP_CWORD=place)
    assert found.split() == offered
