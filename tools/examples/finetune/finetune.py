"""Fine-tunes a pretrained GPT-2 on a text, on any Reprise device, and saves it for transformers.

reprise serve &
python finetune.py --device ws://127.0.0.1:7411 --out tuned
"""

import argparse
import time
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers

import reprise.torch


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="ws://127.0.0.1:7411")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--text", type=Path, help="default: Python's language reference")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--length", type=int, default=64, help="of a sequence, in tokens")
    parser.add_argument("--out", type=Path, help="a folder for the tuned model")
    return parser.parse_args()


def batches_of(options: argparse.Namespace, tokenizer: Any) -> Any:
    text = options.text.read_text() if options.text else "\n".join(dict.fromkeys(topics.values()))
    tokens = torch.tensor(tokenizer(text, verbose=False).input_ids)
    count = len(tokens) // (options.batch * options.length)
    if count < 2:
        raise SystemExit(f"the text has only {len(tokens)} tokens, which is less than two batches")
    rows = tokens[: count * options.batch * options.length].view(-1, options.length)
    return rows[torch.randperm(len(rows))].split(options.batch)


def main() -> None:
    options = parse_options()
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model)
    held_out, *batches = batches_of(options, tokenizer)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps)

    def train_step(tokens: Any) -> Any:
        model.train()
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss

    def loss_of(tokens: Any) -> Any:
        model.eval()
        return model(tokens, labels=tokens).loss

    # Both list the model, so they share its weights on the device.
    step = reprise.torch.capture(train_step, (held_out,), [model, optimizer], device=options.device)
    evaluate = reprise.torch.capture(loss_of, (held_out,), [model], device=options.device)

    print(f"held-out loss before: {evaluate(held_out):.3f}")
    for number in range(options.steps):
        start = time.perf_counter()
        loss = step(batches[number % len(batches)])
        scheduler.step()
        print(
            f"step {number + 1}: loss {loss:.3f}, {time.perf_counter() - start:.2f} s", flush=True
        )
    print(f"held-out loss after: {evaluate(held_out):.3f}")

    step.pull()
    with torch.no_grad():
        print(f"the same in PyTorch: {loss_of(held_out):.3f}")
    if options.out:
        model.save_pretrained(options.out)
        tokenizer.save_pretrained(options.out)


if __name__ == "__main__":
    main()
