"""Field linguists' dictionaries as tables: LIFT, and SFM with the markers of MDF."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from fairseq_s2sdm.files import file_lines
from fairseq_s2sdm.text.readers.tables import Table, keyed_table
from s2sdm.errors import UserError

FIELD = re.compile(r"^\\(\S+)(.*(?:\n(?!\\).*)*)", re.M)  # it runs on to the next marker
# MDF fixes only English. A file does not say which its national and regional languages are.
GLOSSES = {"e": "English gloss", "n": "national gloss", "r": "regional gloss"}
STYLE = re.compile(r"\|f\w\{([^}]*)\}|\bf[verns]:")


def sfm_table(path: Path) -> Table:
    text = "\n".join(file_lines(path))
    senses: list[tuple[int, str, dict[str, list[str]]]] = []  # a line, a headword and its fields
    entry = headword = ""
    line, place, numbers_own_senses = 1, 0, False
    for field in FIELD.finditer(text):
        line, place = line + text.count("\n", place, field.start()), field.start()
        marker, value = field[1], STYLE.sub(r"\1", field[2]).strip()
        if marker == "lx" or (marker == "lc" and value and headword == entry):
            entry = headword = value
        elif marker == "se" and value:
            headword, numbers_own_senses = value, False
        elif marker == "sn" and not (numbers_own_senses := numbers_own_senses or value == "1"):
            headword = entry  # a subentry may stand between its entry's senses
        if not senses or marker in ("lx", "sn") or headword != senses[-1][1]:
            senses.append((line, headword, {}))
        elif marker[0] in "gd" and marker[1:] in GLOSSES and value:
            senses[-1][2].setdefault(marker, []).append(value.replace("_", " "))
    records = []
    for line, headword, fields in senses:  # sorted, a gloss takes the place of a definition
        if meanings := {GLOSSES[marker[1]]: "; ".join(fields[marker]) for marker in sorted(fields)}:
            records.append((line, {"headword": headword, **meanings}))
    if not records:
        raise UserError(f"{path} is SFM with none of MDF's glosses: \\ge, \\gn or \\gr")
    return keyed_table(path, records)


def lift_senses(entry: Element) -> Iterator[list[tuple[str, Element | None]]]:
    """For each sense, the headword's forms and the glosses, each with its language."""
    kinds = [trait.get("value", "") for trait in entry.iterfind("trait[@name='morph-type']")]
    if entry.get("dateDeleted") or any(kind.endswith("fix") for kind in kinds):  # an affix
        return
    forms = [*entry.iterfind("lexical-unit/form"), *entry.iterfind("citation/form")]
    headwords = {form.get("lang", ""): form.find("text") for form in forms}
    for sense in [*entry.iter("sense"), *entry.iter("subsense")]:
        glosses = sense.findall("gloss") or sense.findall("definition/form")
        meanings = [(gloss.get("lang", ""), gloss.find("text")) for gloss in glosses]
        yield [*headwords.items(), *(each for each in meanings if each[0] not in headwords)]
