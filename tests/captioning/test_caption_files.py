import json

import openpyxl
import pytest

from fairseq_s2sdm import UserError
from fairseq_s2sdm.captioning.caption_files import NameIndex, read_captions

WORDS = {"a.jpg": ["a dog 's toy red", "a big dog"], "b.jpg": ["a cat"]}
FILES = {
    "flickr.token.txt": "a.jpg#0\tA dog's toy, red .\na.jpg#1\t\"A big dog\nb.jpg#0\tA cat .\n",
    "captions.txt": 'image,caption\na.jpg,"A dog\'s toy, red"\nb.jpg,A cat\na.jpg,A big dog\n',
    "unquoted.csv": "image,caption\na.jpg,A dog's toy, red\na.jpg,A big dog\nb.jpg,A cat\n",
    "excel.csv": "\ufeffOur photos\r\n\r\nCaption;File Name;By\r\nA dog's toy, red;a.jpg;x\r\n"
    ";;\r\nA big dog;a.jpg;x\r\nA cat;b.jpg;y\r\n",
    "results.csv": "image_name| comment_number| comment\na.jpg| 0| A dog's toy , red\n"
    "a.jpg| 1| A big dog\nb.jpg| 0| A cat\n",
    "headless.tsv": "A dog's toy, red\ta.jpg\nA big dog\ta.jpg\nA cat\tb.jpg\n",
    "arrays.csv": 'image,caption\na.jpg,"[""A dog\'s toy, red""\n \'A big dog\']"\nb.jpg,A cat\n',
    "metadata.jsonl": '\ufeff{"file_name": "a.jpg", "text": ["A dog\'s toy, red", "A big dog"]}'
    '\r\n\r\n{"text": "A cat", "file_name": "b.jpg", "by": null}\r\n',
    "records.json": '[{"image": "a.jpg", "captions": ["A dog\'s toy, red", "A big dog"]}, '
    '{"image": "b.jpg", "captions": "A cat"}]',
    "mapping.json": '\ufeff{"a.jpg": ["A dog\'s toy, red", "A big dog"], "b.jpg": "A cat"}',
}


@pytest.mark.parametrize("name", FILES)
def test_each_form_of_file_gives_the_same_captions(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert {image.name: image.captions for image in read_captions(tmp_path / name)} == WORDS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ids.csv", "image_id,caption\n70.0,A dog\n70,A pup\n"),
        (
            "ids.json",
            '[{"image_id": 70.0, "caption": "A dog"}, {"image_id": 70, "caption": "A pup"}]',
        ),
    ],
)
def test_an_id_with_a_decimal_point_is_the_whole_number(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    (image,) = read_captions(tmp_path / name)
    assert (image.name, image.captions) == ("70", ["a dog", "a pup"])


def test_karpathys_tokens_stand_in_for_raw_text_and_an_empty_caption_is_kept(tmp_path):
    sentences = [{"raw": ""}, {"tokens": ["a", "dog"]}, {"raw": "A pup", "tokens": ["no"]}]
    image = {"filename": "a.jpg", "imgid": 0, "split": "val", "sentences": sentences}
    (tmp_path / "splits.json").write_text(json.dumps({"images": [image]}))
    assert read_captions(tmp_path / "splits.json")[0].captions == ["", "a dog", "a pup"]


def test_a_workbook_may_have_a_column_for_each_caption(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Photo", "Caption 1", "Caption 2"], ["a.jpg", *WORDS["a.jpg"]]):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    assert [image.captions for image in read_captions(tmp_path / "book.xlsx")] == [WORDS["a.jpg"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("three.csv", "a.jpg,0,A dog\nb.jpg,0,A cat\n", "needs a header"),
        ("cut.json", '{"images": [', "not valid JSON"),
        ("cut.jsonl", '{"image": "a.jpg", "text": "A dog"}\n\n{"ima', "line 3, is not valid JSON"),
        ("boxes.json", '{"annotations": [{"image_id": 1}]}', "an entry has no 'caption'"),
        ("boxes.jsonl", '{"file_name": "a.jpg", "area": 3}', "has numbers, such as 3, where"),
        ("labels.csv", "a.jpg,0\nb.jpg,1\n", "has numbers, such as 0, where"),
        ("null.json", '[{"image_id": 1, "caption": null}]', "None is not text"),
        ("long.csv", "a.jpg," + "dog " * 251, "over the limit of 250 words"),
        ("empty.csv", "image,caption\n", "holds no captions"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        read_captions(tmp_path / name)


def test_an_image_is_found_by_any_name_that_is_not_ambiguous():
    index = NameIndex(zip(["a/1.jpg", "b/1.jpg", "b/Dog.JPG", "000042.npz"], range(4), strict=True))
    assert [index.find(n) for n in ("b\\1.jpg", "dog.jpg", "Dog", 42, "cat")] == [1, 2, 2, 3, None]
    with pytest.raises(UserError, match="any of 2 images"):
        index.find("1.jpg")


def test_a_namesake_in_another_folder_is_another_image():
    index = NameIndex([("photos/dogs/1.jpg", 0)])
    assert [index.find(n) for n in ("dogs/1.jpg", "1.jpg", "cats/1.jpg")] == [0, 0, None]


def test_a_table_may_have_ids_comments_splits_and_lists(tmp_path):
    (table := tmp_path / "table.csv").write_text(
        "image_id,comment,file_name,caption,Split\n0,blurry,5.jpg,\"['A dog', 'A pup']\",VAL\n"
    )
    (image,) = read_captions(table)
    assert (image.name, image.captions, image.split) == ("5.jpg", ["a dog", "a pup"], "valid")
