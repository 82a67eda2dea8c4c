"""Real architectures, small and randomly initialised, follow eager PyTorch."""

import copy
import functools

import pytest
import torch
import transformers
from twins import Counted, assert_close

from reprise.torch import capture

WORDS, CLASSES, STEPS = 50, 5, 5
SIZE = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}


def gpt2():
    dropouts = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    sizes = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 16}
    config = transformers.GPT2Config(
        vocab_size=WORDS, bos_token_id=0, eos_token_id=0, **sizes, **dropouts
    )
    return transformers.GPT2LMHeadModel(config)


def bert():
    config = transformers.BertConfig(
        vocab_size=WORDS, max_position_embeddings=16, **SIZE, **NO_DROPOUT
    )
    return transformers.BertForMaskedLM(config)


def llama():
    config = transformers.LlamaConfig(vocab_size=WORDS, num_key_value_heads=1, **SIZE)
    return transformers.LlamaForCausalLM(config)


def vit():
    config = transformers.ViTConfig(
        image_size=64, patch_size=16, num_labels=CLASSES, **SIZE, **NO_DROPOUT
    )
    return transformers.ViTForImageClassification(config)


def resnet18():
    """All 18 layers, at an eighth of their width."""
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 16, 32, 64], "depths": [2, 2, 2, 2]}
    config = transformers.ResNetConfig(layer_type="basic", num_labels=CLASSES, **sizes)
    return transformers.ResNetForImageClassification(config)


def batch_for(model, size=4, length=8):
    if model.main_input_name == "pixel_values":
        return {
            "pixel_values": torch.randn(size, 3, 64, 64),
            "labels": torch.randint(CLASSES, [size]),
        }
    ids, mask = torch.randint(WORDS, (size, length)), torch.ones(size, length, dtype=torch.int64)
    mask[0, -2:] = 0
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}


class Training:
    def __init__(self, model):
        self.model = model
        # Adam would magnify gradients that are only rounding, such as those of a key's bias.
        self.optimizer = torch.optim.AdamW(model.parameters(), 1e-3, eps=1e-4)
        self.state = [model, self.optimizer]

    def accumulate(self, batch):
        loss = self.model(**batch).loss
        loss.backward()
        return loss

    def update(self):
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def step(self, batch):
        self.optimizer.zero_grad()
        loss = self.accumulate(batch)
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        return loss


@functools.cache
def initial(make):
    torch.manual_seed(0)
    return make().train()


def pair(make):
    trainings = [Training(copy.deepcopy(initial(make))) for _ in range(2)]
    torch.manual_seed(1)
    return trainings


def assert_same_changes(make, captured, eager):
    start, actual = initial(make).state_dict(), captured.model.state_dict()
    for name, expected in eager.model.state_dict().items():
        error, change = (actual[name] - expected).double(), (expected - start[name]).double()
        assert error.norm() <= 2e-3 * change.norm() + 1e-7, name
    assert sum((actual[name] != start[name]).any() for name in start) > len(start) * 0.8


@pytest.mark.parametrize("make", [gpt2, bert, llama, vit, resnet18])
def test_five_steps(device, make):
    captured, eager = pair(make)
    batch = batch_for(eager.model)
    step = capture(captured.step, (batch,), captured.state, device=device)
    losses = torch.stack([step(batch) for _ in range(STEPS)])
    assert_close(losses, torch.stack([eager.step(batch) for _ in range(STEPS)]), atol=0)
    assert (losses.diff() < 0).all()
    assert_same_changes(make, captured, eager)


@pytest.mark.parametrize("make", [gpt2, resnet18])
def test_training_and_evaluation_alternate(device, make):
    captured, eager = pair(make)
    batch, other = batch_for(eager.model), batch_for(eager.model)
    step = capture(captured.step, (batch,), captured.state, device=device)
    evaluate = capture(captured.model.eval(), other, [captured.model], device=device)
    for _ in range(STEPS):
        captured.model.train()
        eager.model.train()
        assert_close(step(batch), eager.step(batch), atol=0)
        actual, expected = captured.model.eval() and evaluate(**other), eager.model.eval()(**other)
        assert type(actual) is type(expected)
        assert_close(actual.loss, expected.loss, atol=0)
        assert_close(actual.logits, expected.logits, atol=1e-4)
    assert_same_changes(make, captured, eager)


def test_four_micro_batches_accumulate(device):
    captured, eager = pair(gpt2)
    batches = [batch_for(eager.model) for _ in range(4)]
    accumulate = capture(captured.accumulate, (batches[0],), captured.state, device=device)
    update = capture(captured.update, (), captured.state, device=device)
    losses = []
    for _ in range(STEPS):
        losses.append(sum(map(accumulate, batches)))
        assert_close(losses[-1], sum(map(eager.accumulate, batches)), atol=0)
        update()
        eager.update()
    assert losses == sorted(losses, reverse=True)
    assert_same_changes(gpt2, captured, eager)


@pytest.mark.parametrize("make", [gpt2, llama])
def test_batch_and_length_vary_in_one_capture(make):
    captured, eager = pair(make)
    function, dims = Counted(captured.step), {"batch": [(0, 0)], "length": [(0, 1)]}
    step = capture(function, (batch_for(eager.model),), captured.state, dims, device="reference")
    for sizes in ((4, 8), (2, 11), (5, 5)):
        batch = batch_for(eager.model, *sizes)
        assert_close(step(batch), eager.step(batch), atol=0)
    assert function.count == 1
    assert_same_changes(make, captured, eager)
