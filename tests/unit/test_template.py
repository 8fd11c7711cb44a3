"""The arguments of named commands: their parameters and their braces."""

import json
import random

import pytest

from qdaemon.model.errors import Misconfigured
from qdaemon.settings import file, template

PIECES = ["{", "}", "{{", "}}", "{x}", "x", "y", "$", '"', " ", "\n", "\u00e9"]


def filled(argument, **words):
    params = ", ".join(f"{name} = '.*'" for name in words)
    text = f"commands.c = {{ argv = ['echo', {json.dumps(argument)}], params = {{ {params} }} }}"
    return file.parse(text, None).commands["c"].fill([], words)[1]


def random_texts(count):
    rng = random.Random(0)
    return ("".join(rng.choices(PIECES, k=rng.randint(0, 8))) for _ in range(count))


@pytest.mark.parametrize(
    ("argument", "given"),
    [
        ('{"a":{"b":1}}', '{"a":{"b":1}}'),
        ('{"a":{"b":{x}}}', '{"a":{"b":5}}'),
        ('{{"a":{{"b":{x}}}}}', '{"a":{"b":5}}'),
        ('{"home":"${{HOME}}","n":{}}', '{"home":"${HOME}","n":{}}'),
        ("${{HOME}}", "${HOME}"),
        ("{{{x}}}", "{5}"),
        ("{{{{.Name}}}}", "{{.Name}}"),
        ("{if ($1) {print $2}}", "{if ($1) {print $2}}"),
        ("${a:-${b:-c}}", "${a:-${b:-c}}"),
        ("}} {}", "} {}"),
    ],
)
def test_braces(argument, given):
    assert filled(argument, x=5) == given
    if "{x}" not in argument:
        assert filled(argument) == given


def test_any_json_is_passed_whole():
    rng = random.Random(0)

    def value(depth):
        if not depth or rng.random() < 0.2:
            return rng.choice([1, None, "}", "a}}", {}, []])
        items = [value(depth - 1) for _ in range(rng.randint(1, 2))]
        return rng.choice([items, dict(enumerate(items)), dict(enumerate(items))])

    for _ in range(500):
        text = json.dumps({"top": value(4)})
        assert template.fill(text, {}) == text


def test_any_text_can_be_written_as_a_literal():
    for text in random_texts(3000):
        assert template.fill(template.literal(text), {}) == text


def test_any_argument_is_filled_or_is_refused_by_the_unknown_name():
    refused = 0
    for text in random_texts(1500):
        try:
            # What a job gives is never read as a template.
            assert filled(text, x="{y}}}").count("{y}}}") >= template.names_in(text).count("x")
        except Misconfigured as error:
            assert "is not declared in params" in str(error), text
            refused += 1
    assert 0 < refused < 750


def test_a_million_braces_are_filled():
    assert template.fill("{ " * 500_000 + "}" * 500_000, {}).count("}") == 500_000
