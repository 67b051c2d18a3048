"""Synthetic images, each of a colour and an animal, and captions that name both."""

import json

import numpy as np
import torch
from PIL import Image

from fairseq_s2sdm.cli.main import main

COLOURS, ANIMALS = ["red", "green", "blue"], ["dog", "cat", "bird"]
WIDTH = 8


def s2sdm(*words):
    main(list(map(str, words)))


def captions_of(number):
    colour, animal = COLOURS[number % 3], ANIMALS[number // 3 % 3]
    return [f"A {colour} {animal} runs.", f"The {animal} is {colour}, and it runs"]


def write_features(folder, images):
    """One region shows the colour and another the animal. Up to three more are noise."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(1)
    for number in range(images):
        regions = 0.1 * rng.random((2 + number % 4, WIDTH))
        regions[0, number % 3] = regions[1, 3 + number // 3 % 3] = 2
        np.savez(folder / f"{number}.npz", feat=rng.permutation(regions))


def write_karpathy(path, images, held_out=9):
    splits = ["train", "restval"] * (images // 2) + ["val"] * held_out + ["test"] * held_out
    records = [
        {
            "filepath": "val2014",
            "filename": f"COCO_val2014_{number:012}.png",
            "cocoid": number,
            "imgid": 1000 + number,
            "split": split,
            "sentences": [{"raw": raw, "tokens": raw.split()} for raw in captions_of(number)],
        }
        for number, split in enumerate(splits)
    ]
    path.write_text(json.dumps({"images": records}))
    return records


def prepared(folder, images=72, name="data"):
    records = write_karpathy(folder / "dataset.json", images)
    write_features(folder / "arrays", len(records))
    s2sdm("features", folder / "arrays", "--out", folder / "store")
    sources = ["--captions", folder / "dataset.json", "--features", folder / "store"]
    s2sdm("prepare", *sources, "--out", folder / name)
    return folder / name


def write_photos(folder, records):
    """The left half has the colour, and the right half's brightness stands for the animal."""
    for number, record in enumerate(records):
        photo = Image.new("RGB", (40, 30), (120 * (number // 3 % 3),) * 3)
        photo.paste(COLOURS[number % 3], (0, 0, 20, 30))
        (folder / record["filepath"]).mkdir(parents=True, exist_ok=True)
        photo.save(folder / record["filepath"] / record["filename"])


def write_backbone(folder):
    """A ResNet with random weights, which gives a cell for every 8 pixels."""
    from transformers import ResNetConfig, ResNetModel

    torch.manual_seed(1)
    shape = ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic")
    ResNetModel(shape).save_pretrained(folder)
    processor = {
        "image_processor_type": "ConvNextImageProcessor",
        "image_mean": [0.5] * 3,
        "image_std": [0.25] * 3,
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder
