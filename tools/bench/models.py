"""ResNet-18 and GPT-2 as ordinary PyTorch modules. Each takes a batch and gives its loss."""

from typing import TYPE_CHECKING, Any

import torch
from case import GPT2, RESNET
from torch import nn
from torch.nn import functional

Tensor = Any
if TYPE_CHECKING:
    # PyTorch is not there for the type checker.
    class Module:
        def __getattr__(self, name: str) -> Any: ...
else:
    Module = nn.Module


def convolve_and_norm(inputs: int, outputs: int, size: int, stride: int) -> Any:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class ResidualBlock(Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = convolve_and_norm(inputs, outputs, 3, stride)
        self.second = convolve_and_norm(outputs, outputs, 3, 1)
        self.shortcut = convolve_and_norm(inputs, outputs, 1, 2) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y = self.second(functional.relu(self.first(x), inplace=True))
        y += self.shortcut(x)
        return functional.relu(y, inplace=True)


class ResNet18(Module):
    def __init__(self) -> None:
        super().__init__()
        widths = RESNET.widths
        self.stem = convolve_and_norm(3, widths[0], 7, 2)
        self.blocks = nn.Sequential(*map(ResidualBlock, widths, widths[1:]))
        self.head = nn.Linear(widths[-1], RESNET.classes)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        x = functional.max_pool2d(functional.relu(self.stem(x), inplace=True), 3, 2, 1)
        x = functional.adaptive_avg_pool2d(self.blocks(x), 1).flatten(1)
        return functional.cross_entropy(self.head(x), y)

    @staticmethod
    def random_batch() -> tuple[Tensor, Tensor]:
        images = torch.randn(RESNET.batch, 3, RESNET.side, RESNET.side)
        return images, torch.randint(RESNET.classes, (RESNET.batch,))


class TransformerBlock(Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.projection = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.attention_norm(x)).chunk(3, dim=-1)
        heads = [part.unflatten(-1, (GPT2.heads, -1)).transpose(1, 2) for part in qkv]
        attended = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.projection(attended.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.mlp_norm(x)), approximate="tanh"))


class Gpt2(Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(GPT2.vocabulary, GPT2.width)
        self.positions = nn.Embedding(GPT2.positions, GPT2.width)
        self.blocks = nn.Sequential(*(TransformerBlock(GPT2.width) for _ in range(GPT2.layers)))
        self.norm = nn.LayerNorm(GPT2.width)
        for parameter in self.parameters():
            if parameter.ndim == 2:
                nn.init.normal_(parameter, std=0.02)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        x = self.tokens(x) + self.positions(torch.arange(x.shape[1], device=x.device))
        logits = functional.linear(self.norm(self.blocks(x)), self.tokens.weight)
        return functional.cross_entropy(logits.flatten(0, 1), y.flatten())

    @staticmethod
    def random_batch() -> tuple[Tensor, Tensor]:
        text = torch.randint(GPT2.vocabulary, (GPT2.batch, GPT2.context + 1))
        return text[:, :-1].contiguous(), text[:, 1:].contiguous()


MODULES: dict[str, Any] = {"resnet18": ResNet18, "gpt2": Gpt2}
