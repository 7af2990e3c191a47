"""Inputs for the real models: sentences, and synthetic pictures."""

import numpy as np

from irtest.ir.dtypes import Array

SENTENCES = (
    "translate English to German: The house is wonderful.",
    "summarize: The committee met on Tuesday and agreed to put off the vote until spring.",
    "What is the boiling point of water at sea level?",
    "Is this review positive or negative? The battery died after two days.",
    "Answer step by step: a train leaves at 9:15 and arrives at 11:40. How long is the trip?",
    "Hello",
    "Write a short poem about the sea, the wind, and a lighthouse that nobody visits any more.",
    "premise: A man is playing a guitar. hypothesis: Someone is making music.",
)
OTHER_SENTENCES = (
    "Name three rivers in South America.",
    "translate English to French: I would like a table for two, by the window if possible.",
    "def add(a, b): return a + b",
    "Yes.",
    "The museum, which had been closed for eleven years while its roof was rebuilt and its "
    "collection catalogued, opened again on Saturday to a queue that went twice around the square. "
    "Its director said that she had expected 500 visitors, and that 12,000 came. Why did it close?",
    "Wie spät ist es in Tokio?",
)


def tokenised(model: str, sentences: tuple[str, ...], batch: int = 2) -> list[dict[str, Array]]:
    """Padded batches, by the tokenizer of a model on the Hub."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    batches = (list(sentences[at : at + batch]) for at in range(0, len(sentences), batch))
    return [dict(tokenizer(texts, padding=True, return_tensors="np")) for texts in batches]


def pictures(count: int, seed: int) -> list[dict[str, Array]]:
    """Overlapping discs of all sizes ("dead leaves"), which have the statistics of photographs."""
    rng, found = np.random.default_rng(seed), []
    rows, columns = np.mgrid[:224, :224]
    for _ in range(count):
        picture = np.zeros((1, 3, 224, 224), np.float32)
        for radius in np.sort(3 / rng.uniform(0.02, 1, 300))[::-1]:
            y, x = rng.uniform(0, 224, 2)
            inside = (rows - y) ** 2 + (columns - x) ** 2 < radius**2
            picture[0][:, inside] = (rng.normal() + 0.4 * rng.normal(size=(3, 1))).clip(-2, 2.4)
        found.append({"pixel_values": picture + rng.normal(0, 0.05, picture.shape).astype("f")})
    return found
