"""What only the user can settle about a file, gathered into one message with the command that answers it."""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ...errors import TtitaError
from ..flags import Flags

REPEATABLE = {"na": "--na", "date_format": "--date-format", "kinds": "--kind", "missing_values": "--missing-value"}


class Answer(NamedTuple):
    """One flag, by its name in `Flags`."""

    name: str
    value: str | int | bool

    def words(self) -> list[str]:
        flag = self.name.replace("_", "-")
        if isinstance(self.value, bool):
            return [f"--{flag}" if self.value else f"--no-{flag}"]
        return [REPEATABLE.get(self.name, f"--{flag}"), str(self.value)]

    def __str__(self) -> str:
        return command_line(self.words())

    def added_to(self, flags: Flags) -> Flags:
        value = [*(flags[self.name] or []), self.value] if self.name in REPEATABLE else self.value
        return {**flags, self.name: value}


class Question(NamedTuple):
    finding: str  # what was seen, as a sentence
    likely: Answer
    meaning: str  # what the likely answer says, such as "If it means missing"
    otherwise: str = ""  # a sentence that names the other answers


class Ambiguous(Exception):
    def __init__(self, *questions: Question) -> None:
        self.questions = questions


def command_line(words: list[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def ask_all_at_once[Result](path: Path, flags: Flags, read: Callable[[Flags], Result]) -> Result:
    """One question can hide the next, so this assumes each likely answer and reads again, until none is left."""
    asked: dict[Answer, Question] = {}
    obstacle = ""
    while True:
        try:
            result = read(flags)
        except Ambiguous as ambiguous:
            new = [question for question in ambiguous.questions if question.likely not in asked]
            if not new:
                break
            for question in new:
                if asked.setdefault(question.likely, question) is question:
                    flags = question.likely.added_to(flags)
        except TtitaError as error:
            if not asked:
                raise
            obstacle = f"\nThat alone may not be enough. {error}"
            break
        else:
            if not asked:
                return result
            break
    points = [
        f"- {each.finding} {each.meaning}, set {each.likely}. {each.otherwise}".rstrip() for each in asked.values()
    ]
    command = command_line(["ttita", *sys.argv[1:], *(word for answer in asked for word in answer.words())])
    opening = f"{path.name} can be read in more than one way."
    raise TtitaError(
        "\n".join([opening, *points, "With the first choice of each, the command is:", command]) + obstacle
    )


def encoding_problem(path: Path, encoding: str | None, error: UnicodeError) -> Exception:
    """`encoding` is what the user gave."""
    if encoding:
        return TtitaError(f"{path.name} is not text in the encoding {encoding}. Set another --encoding. ({error})")
    return Ambiguous(
        Question(
            "It is not UTF-8.",
            Answer("encoding", "cp1252"),
            "If Excel on Windows saved it as CSV",
            'For "Unicode Text" set --encoding utf-16. Any of Python\'s codecs can be named.',
        )
    )
