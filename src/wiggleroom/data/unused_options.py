"""Notes on the options that were given, and that this data had no use for."""

from wiggleroom.data.reading import Reading
from wiggleroom.options.declaring import flag_name

# A reader adds each of these to `Reading.applied` when it makes use of it.
_NEEDS = {
    "label_column": "the labels do not come from a column",
    "id_column": "this data has no table to take ids from",
    "show_column": "this data has no table to take text from",
    "ignore_columns": "this data has no columns to leave out",
    "sheet": "this data is not a workbook",
    "decimal": "this data has no numbers that are written as text",
    "text_column": "this data has no table to take texts from",
    "device": "only the encoder of --embed runs there",
}


def unused_option_notes(reading: Reading) -> list[str]:
    given = reading.options.given()
    reasons = {name: reason for name, reason in _NEEDS.items() if name in given and name not in reading.applied}
    if "fit" in given and "size" not in given:
        reasons["fit"] = "images are resized only with --size"
    return [f"{flag_name(name)} has no effect: {reason}." for name, reason in reasons.items()]
