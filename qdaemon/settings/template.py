"""An argument of a named command, in which `{name}` is a parameter and `{{...}}` is in braces."""

import re
from collections.abc import Mapping

_TOKEN = re.compile(r"\{\{|\{([A-Za-z_]\w*)\}|\{|\}+")


def names_in(template: str) -> list[str]:
    return list(filter(None, _TOKEN.findall(template)))


def fill(template: str, words: Mapping[str, str]) -> str:
    """Braces that were opened singly also close singly, so JSON such as {"a":{"b":1}} is whole."""
    unclosed: list[str] = []
    has_single = False

    def replace(token: re.Match[str]) -> str:
        nonlocal has_single
        if token[1]:
            return words[token[1]]
        if token[0].startswith("{"):
            unclosed.append(token[0])
            has_single |= token[0] == "{"
            return "{"
        left, closed = len(token[0]), 0
        while left > 0:
            is_doubled = unclosed.pop() == "{{" if unclosed else not has_single
            left, closed = left - (2 if is_doubled else 1), closed + 1
        return "}" * closed

    return _TOKEN.sub(replace, template)


def literal(text: str) -> str:
    """The template that gives this text."""
    if not names_in(text) and fill(text, {}) == text:
        return text
    return text.replace("{", "{{").replace("}", "}}")
