"""Continues a text with a Hugging Face language model, whose whole `generate()` is one graph.

Export it once, where TensorFlow is installed:

    pip install tensorflow-cpu tf-keras "transformers==4.49.*"
    python examples/generate_text.py gpt2/ --export distilbert/distilgpt2

From then on, only graphrt and the tokenizer are needed:

    pip install tokenizers
    python examples/generate_text.py gpt2/ "The capital of France is"
"""

import argparse
import time
from pathlib import Path

import numpy as np

PROMPT_TOKENS, NEW_TOKENS = 32, 32


def export(name: str, folder: Path) -> None:
    import tensorflow as tf
    import transformers

    model = transformers.TFAutoModelForCausalLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    specs = [tf.TensorSpec([1, PROMPT_TOKENS], tf.int32, key) for key in ("ids", "mask")]

    @tf.function(input_signature=specs)
    def generate(ids: object, mask: object) -> dict[str, object]:
        options = {"max_new_tokens": NEW_TOKENS, "pad_token_id": tokenizer.eos_token_id}
        return {"tokens": model.generate(ids, attention_mask=mask, **options)}

    holder = tf.Module()
    holder.weights = list(model.variables)
    tf.saved_model.save(holder, str(folder), generate)
    tokenizer.save_pretrained(folder)


def continue_text(folder: Path, text: str) -> None:
    from tokenizers import Tokenizer

    import graphrt as rt

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    generate = rt.load_saved_model(folder).signatures["serving_default"]
    prompt = tokenizer.encode(text).ids[-PROMPT_TOKENS:]
    padding = [0] * (PROMPT_TOKENS - len(prompt))  # on the left, since new tokens go on the right
    ids, mask = np.int32([padding + prompt]), np.int32([padding + [1] * len(prompt)])
    print(tokenizer.decode(generate(ids=ids, mask=mask)["tokens"][0, len(padding) :].tolist()))

    start = time.perf_counter()
    generate(ids=ids, mask=mask)
    print(f"\nOnce planned, that takes {time.perf_counter() - start:.2f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="of the SavedModel")
    parser.add_argument("text", nargs="?", default="The capital of France is")
    parser.add_argument("--export", metavar="MODEL", help="a name on the hub, or a folder")
    args = parser.parse_args()
    if args.export:
        export(args.export, args.folder)
    else:
        continue_text(args.folder, args.text)
