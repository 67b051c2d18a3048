"""A few pairs, and ways to save and read them."""

import csv
import io

from fairseq_s2sdm.text.readers.pairs import read_table

PAIRS = [
    ("Sie läuft, glaube ich.", "She runs, I think."),
    ('Er sagte "Hallo".', 'He said "hello".'),
    ("Größe; Maß", "Size; measure"),
    ("Guten Morgen", "Good morning"),
]
SENTENCES = [
    ("Der Fluss ist im Frühling sehr breit.", "The river is very wide in spring."),
    ("Meine Schwester verkauft Bohnen auf dem Markt.", "My sister sells beans at the market."),
    ("Wann kommt der nächste Bus?", "When does the next bus come?"),
    ("Wir haben das Dach gestern geflickt.", "We mended the roof yesterday."),
    ("Niemand weiß, wem die Ziege gehört.", "Nobody knows who owns the goat."),
]


def saved(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def read(folder, content, name="pairs.csv", columns=None, languages=("de", "en")):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(folder / name, languages, columns)[0]
