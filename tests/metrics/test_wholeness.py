import json

import pytest
import sacrebleu

from fairseq_s2sdm.cli.main import main

ROWS = [  # source, reference, output
    ("Ama paid 1,250 in Accra.", "Ama tuaa 1250 wɔ Nkran.", "Ama tuaa 1 250 wɔ Accra."),
    ("Kofi is 19, Yaw is 7.", "Kofi adi 19, Yaw adi nson.", "KOFI adi 91."),
    ("Esi came.", "Esi baeɛ.", "Baeɛ baeɛ baeɛ baeɛ."),
    ("It took twenty days.", "Ɛdii nna 20.", "Ɛdii nna nna 20."),
]


def test_score_counts_what_is_kept_invented_and_repeated(tmp_path, capsys):
    sources, references, outputs = zip(*ROWS, strict=True)
    words = ["score", "-t", "twi"]
    for flag, lines in (("hypotheses", outputs), ("source", sources), ("references", references)):
        (tmp_path / flag).write_text("\n".join(lines), encoding="utf-8")
        words += [f"--{flag}"] * (flag != "hypotheses") + [str(tmp_path / flag)]
    main([*words, "--json"])
    untranslated = sacrebleu.corpus_chrf(sources, [references], word_order=2).score
    assert json.loads(capsys.readouterr().out)["wholeness"] == {
        **{"lines": 4, "numbers": 2, "numbers_kept": 1, "lines_with_invented_numbers": 1},
        **{"names": 4, "names_kept": 2, "lines_that_loop": 1},
        "length_ratio": pytest.approx((19 + 10 + 17 + 13) / (19 + 21 + 8 + 10)),
        "untranslated_chrf++": pytest.approx(untranslated),
    }
    main(words)
    assert "2 of 4 (50%)" in capsys.readouterr().out
