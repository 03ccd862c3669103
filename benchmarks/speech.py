"""Speech synthesis with Piper, for the benchmarks and the test fixtures that need audio.

python -m benchmarks.speech "I want Thai food." speech.wav
"""

import json
import sys
import wave
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ngramd.common.arrays import Float32Array

SAMPLE_RATE = 16_000
VOICES = ("ljspeech", "john")  # both are trained on public-domain recordings
_INT16_MAX = 32_767


@cache
def _load_voice(name: str) -> Any:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from piper_tts import PiperConfig, PiperVoice

    stem = f"en/en_US/{name}/medium/en_US-{name}-medium"
    weights_path = hf_hub_download("rhasspy/piper-voices", f"{stem}.onnx")
    config_path = Path(hf_hub_download("rhasspy/piper-voices", f"{stem}.onnx.json"))
    onnxruntime.set_seed(0)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    config = PiperConfig.from_dict(json.loads(config_path.read_text(encoding="utf-8")))
    return PiperVoice(config=config, session=onnxruntime.InferenceSession(weights_path, options))


def synthesize_speech(text: str, path: Path, voice_name: str = VOICES[0]) -> None:
    """Write `text`, spoken by `voice_name`, to the 16-bit WAV file `path` at SAMPLE_RATE."""
    voice = _load_voice(voice_name)
    samples = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])
    sample_count = len(samples) * SAMPLE_RATE // voice.config.sample_rate
    resampled = np.fft.irfft(np.fft.rfft(samples), sample_count)
    resampled *= _INT16_MAX / np.abs(resampled).max()
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, sample_count, "NONE", ""))
        file.writeframes(resampled.astype("<i2").tobytes())


def read_speech(path: Path) -> Float32Array:
    """Return the samples, from -1 to 1, of a file that `synthesize_speech` wrote."""
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    return samples.astype(np.float32) / _INT16_MAX


if __name__ == "__main__":
    synthesize_speech(sys.argv[1], Path(sys.argv[2]))
