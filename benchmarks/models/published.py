"""Models that their authors publish as ONNX files."""

import json
import shutil
from pathlib import Path

import numpy as np

MINILM = "Xenova/all-MiniLM-L6-v2"
PIPER = "rhasspy/piper-voices"
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
HELLO = "həl\u02c8oʊ"


def minilm(target: Path) -> None:
    shutil.copyfile(_download(MINILM, "onnx/model.onnx"), target)


def minilm_quantized(target: Path) -> None:
    shutil.copyfile(_download(MINILM, "onnx/model_quantized.onnx"), target)


def piper(target: Path) -> None:
    shutil.copyfile(_download(PIPER, PIPER_VOICE), target)


def piper_inputs(target: Path) -> None:
    """The word "hello" as Piper encodes it, with the voice's own noise and speed settings."""
    config = json.loads(_download(PIPER, f"{PIPER_VOICE}.json").read_bytes())
    # Piper opens with ^, closes with $, and pads with _ between phonemes.
    ids = [config["phoneme_id_map"][symbol][0] for symbol in "_".join(f"^{HELLO}$")]
    scales = [config["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")]
    np.savez(
        target,
        input=np.array([ids], np.int64),
        input_lengths=np.array([len(ids)], np.int64),
        scales=np.array(scales, np.float32),
    )


def _download(repository: str, filename: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, filename))
