"""Finds all of a table's problems, by trying the options that settle each until it reads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from wiggleroom._core.errors import InputError
from wiggleroom.data.embedder import inputs_only
from wiggleroom.data.inputs import TableRows
from wiggleroom.data.labelled import LabelledData
from wiggleroom.data.raw import Raw
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.fixes import Fix, FixableError, UnlabelledError
from wiggleroom.data.tables.retyping import amended_command, fixed_options, line_to_type


class TableError(InputError):
    """All of a table's problems. The last line of the message is what to type."""

    fix = Fix()

    def for_command(self, arguments: list[str]) -> str:
        """The message for one who typed these arguments, which hold more than the reading options."""
        if arguments[:1] != ["audit"]:
            return str(self)
        explanation, _, _ = str(self).rpartition("\n")
        return f"{explanation}\n{amended_command(arguments, self.fix)}"


def validated_or_explained(
    raw: Raw, reading: Reading, validate: Callable[[Raw, Reading], LabelledData]
) -> LabelledData:
    problems = [] if raw.label_doubt is None else [raw.label_doubt]
    fix = Fix() if raw.label_doubt is None else raw.label_doubt.fix
    trial, trial_reading = raw, reading
    unsettled = None
    while True:
        try:
            data = validate(trial, trial_reading)
        except InputError as error:
            if not isinstance(error, FixableError) or str(error) in map(str, problems):
                if not problems:
                    raise
                unsettled = error
                break
            problems.append(error)
            error.fix = _with_id(error.fix, raw, reading)
            fix |= error.fix
            trial, trial_reading = _next_trial(trial, trial_reading, error, fix)
        else:
            if not problems:
                return data
            break
    explained = TableError(_message(problems, unsettled, line_to_type(raw.path, reading.options, fix)))
    explained.fix = fix
    raise explained


def _with_id(fix: Fix, raw: Raw, reading: Reading) -> Fix:
    """A table that has ids already leaves out a second column of them."""
    if fix.id_column is None or (raw.ids is None and reading.id_column is None):
        return fix
    return replace(fix, id_column=None, ignore_columns=(*fix.ignore_columns, fix.id_column))


def _next_trial(raw: Raw, reading: Reading, problem: FixableError, so_far: Fix) -> tuple[Raw, Reading]:
    fix = problem.fix
    if isinstance(problem, UnlabelledError):  # --missing drop would hide the missing values.
        fix = Fix(exclude=problem.rows, missing="refuse")
    elif fix.missing is not None:
        fix = replace(fix, missing=so_far.missing)
    if isinstance(raw.samples, TableRows):
        frame = raw.samples.frame
        kept = [name for name in frame.columns if name not in (*fix.ignore_columns, fix.id_column)]
        raw = replace(raw, samples=TableRows(frame[kept]))
    return raw, replace(reading, options=fixed_options(reading.options, fix), notes=[], embedder=inputs_only)


def _message(problems: list[FixableError], unsettled: InputError | None, line: str) -> str:
    texts = list(dict.fromkeys(str(problem) for problem in (*problems, unsettled) if problem is not None))
    if len(texts) > 1:
        texts = [f"The table has {len(texts)} problems.", *(f"- {text}" for text in texts)]
    lead = "It can be read with:" if unsettled is None else "All but the last are settled by:"
    return "\n".join([*texts, lead, line])
