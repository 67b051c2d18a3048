from tests import toy

FLAGS = f"{toy.MLE} --task s2sdm_translation --batch-size 7"


def rows_of(trainer, epoch):
    batches = trainer.task.get_batch_iterator(
        trainer.task.dataset("train"), max_sentences=7, epoch=epoch, disable_iterator_cache=True
    )
    dictionaries = trainer.task.source_dictionary, trainer.task.target_dictionary
    return [
        tuple(own.string(row[row.ne(1)]) for own, row in zip(dictionaries, pair, strict=True))
        for batch in batches.next_epoch_itr()
        for pair in zip(batch["net_input"]["src_tokens"], batch["target"], strict=True)
    ]


def test_a_joined_row_is_two_pairs_in_the_same_order_on_both_sides(tmp_path):
    pairs = toy.word_for_word(70)
    data = toy.write_folder(tmp_path, pairs)
    trainer, _ = toy.start_training(data, f"{FLAGS} --joined-share 1")
    rows = rows_of(trainer, 1)
    twos = {(f"{a} {c}", f"{b} {d}") for a, b in pairs for c, d in pairs}
    assert (sum(row in twos for row in rows), sum(row in pairs for row in rows)) == (30, 10)
    for found, given in zip(zip(*rows, strict=True), zip(*pairs, strict=True), strict=True):
        assert sorted(" ".join(found).split()) == sorted(" ".join(given).split())
    assert rows == rows_of(trainer, 1)
    assert set(rows) != set(rows_of(trainer, 2))


def test_no_row_outgrows_the_model(tmp_path):
    data = toy.write_folder(tmp_path, toy.word_for_word(70))
    _, batches = toy.start_training(data, f"{FLAGS} --joined-share 1 --max-target-positions 12")
    assert 4 in {len(batch["id"]) for batch in batches}
    assert max(batch["target"].size(1) for batch in batches) <= 12
