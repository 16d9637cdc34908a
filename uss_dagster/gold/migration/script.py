"""A file as statements. BTEQ's own commands are taken out, and no password gets past this module."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from sqlglot import TokenType
from sqlglot.tokenizer_core import Token

from uss_dagster.engines.user_sql import tokenize

TERADATA = "teradata"

_LOGON = re.compile(
    r"""(?: (?<![\w"')\]]) \.[ \t]*LOG(?:ON|DATA)\b | ^[ \t*/-]*LOGON(?=[ \t]+[\w.-]+/) )
        (?: .*[,-][ \t]*\n.*                                  # continued on the next line
          | [^,\n]*\n[ \t]*(?![.*]|--|/\*|sel(?:ect)?\b|with\b)\S+[ \t]*$   # the password on a line of its own
          | .* )""",
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
_PIECE = re.compile(r"""\s+|--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|\w+|.""", re.DOTALL)
_COMMAND = re.compile(r"\.[ \t]*([A-Za-z]+).*|\*.*|=\s*\d*")
_CONTROL_FLOW = frozenset({"IF", "ELSE", "ELSEIF", "ENDIF", "GOTO", "REPEAT", "IMPORT", "="})
# What only sets up a session.
_SESSION = re.compile(r"(DATABASE|USE|BT|ET|(BEGIN|END) TRANSACTION|COMMIT|SET (QUERY_BAND|SESSION DATEFORM)|SS)\b")


@dataclass
class Statement:
    line: int
    text: str
    tokens: list[Token] = field(default_factory=list)
    # About what was dropped around it.
    notes: list[str] = field(default_factory=list)
    problem: str = ""
    # The default database, where the script has set one.
    database: str = ""


@dataclass(frozen=True)
class Script:
    text: str
    statements: list[Statement]


def read_script(text: str, dialect: str) -> Script:
    """
    >>> [(s.line, s.text, s.notes) for s in read_script(".LOGON dw/me,secret\\nSEL 1;", "teradata").statements]
    [(2, 'SEL 1', ['.LOGON was dropped.'])]
    """
    text = _LOGON.sub(_without_password, text)
    text, commands = _without_commands(text) if dialect == TERADATA else (text, [])
    statements, notes, database, has_ended = [], [], "", False
    for each in sorted([*commands, *_statements(text, dialect)], key=lambda each: each.line):
        words = " ".join(token.text for token in each.tokens[:3]).upper()
        if each.problem or (each.tokens and not _SESSION.match(words)):
            if has_ended:
                notes.append("It stands after .QUIT or .EXIT, so BTEQ never ran it.")
            each.notes, each.database, notes = notes, database, []
            statements.append(each)
        else:
            name = words.partition(" ")[0] or each.text
            database = each.tokens[-1].text if name in ("DATABASE", "USE") else database
            has_ended |= name in (".QUIT", ".EXIT")
            notes.append(f"{name} was dropped.")
    if statements:
        statements[-1].notes += notes
    return Script(text, statements)


def _without_password(logon: re.Match[str]) -> str:
    """Lines and comments keep their ends."""
    start = re.split(r"(?i)\.?[ \t]*LOG", logon[0], maxsplit=1)[0]
    closes = logon[0].rstrip().endswith("*/") and "/*" not in logon[0][len(start) :]
    return f"{start}.LOGON{' */' * closes}" + "\n" * logon[0].count("\n")


def _without_commands(text: str) -> tuple[str, list[Statement]]:
    """A command starts where a statement could, and runs to the end of its line."""
    kept, commands, at, is_between = [], [], 0, True
    while piece := _PIECE.match(text, at):
        starts_line = piece[0] == "." and not text[text.rfind("\n", 0, at) + 1 : at].strip()
        command = _COMMAND.match(text, at) if is_between or starts_line else None
        # After a missing semicolon, only a well-known word tells a command from a column.
        if command and (is_between or re.fullmatch("(?i)logo(n|ff)|quit|exit|export|if|goto", command[1] or "")):
            name, line = (command[1] or command[0][0]).upper(), text.count("\n", 0, at) + 1
            if name in _CONTROL_FLOW:
                problem = f".{name} is control flow, which one query cannot express. Remove it, or split the script."
                commands.append(Statement(line, f".{name}", problem=problem))
            elif name != "*":
                commands.append(Statement(line, f".{name}"))
            kept.append("" if is_between else ";")
            at, is_between = command.end(), True
            continue
        if not (piece[0].isspace() or piece[0].startswith(("--", "/*"))):
            is_between = piece[0] == ";"
        kept.append(piece[0])
        at = piece.end()
    return "".join(kept), commands


def _statements(text: str, dialect: str) -> Iterator[Statement]:
    for is_end, group in groupby(tokenize(text, dialect), lambda token: token.token_type == TokenType.SEMICOLON):
        if not is_end:
            tokens = list(group)
            yield Statement(tokens[0].line, text[tokens[0].start : tokens[-1].end + 1], tokens)
