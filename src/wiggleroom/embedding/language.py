"""A pretrained model of text, with its own tokenizer and pooling."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from wiggleroom._core.errors import InputError, import_extra
from wiggleroom.adapters.pytorch import torch
from wiggleroom.embedding.encoder import Encoded, Sample
from wiggleroom.embedding.model_files import ModelFiles
from wiggleroom.embedding.pretrained import Running, load, load_network, projected, running_model
from wiggleroom.embedding.recipes import Layer, recipe_of

_UNSTATED = 1 << 20  # A tokenizer with no limit claims a greater one.
_USUAL_LIMIT = 512


class TextEncoder:
    def __init__(self, files: ModelFiles, running: Running) -> None:
        config = files.settings("config.json", needed=True)
        has_two_towers = "text_config" in config and "vision_config" in config
        if not has_two_towers and {"image_size", "num_channels"} & set(config):
            raise InputError(f"--embed {files.name} is a model of images, and this data is text. Try --embed auto.")
        self._files = files
        self._running = running
        self._recipe = recipe_of(files)
        self.model = files.name
        self.revision: str | None = files.revision
        self.preprocessing = "the model's own text features" if has_two_towers else self._recipe.in_words()

    def encode(self, batch: Sequence[Sample]) -> Encoded:
        texts = [f"{self._recipe.prompt}{text}" for text in batch]
        if self._recipe.lower_case:
            texts = [text.lower() for text in texts]
        with running_model(self._files, self._running):
            limit = self._most_tokens
            one_over = self._tokenizer(texts, truncation=True, max_length=limit + 1)["input_ids"]
            # SigLIP pools its last position, and was trained with every text padded to the limit.
            padding = "max_length" if "siglip" in self._module.config.model_type else "longest"
            tokens = self._tokenizer(texts, padding=padding, truncation=True, max_length=limit, return_tensors="pt")
            layers = self._layers
            with torch.inference_mode():
                vectors = self._pooled(tokens.to(self._module.device)).cpu()
                for layer in layers:
                    vectors = layer(vectors)
        return Encoded(vectors.numpy(), [place for place, ids in enumerate(one_over) if len(ids) > limit])

    @cached_property
    def _module(self) -> Any:
        module = load_network(self._files, self._running).module
        return module.get_encoder() if hasattr(module, "decoder") else module

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = load("AutoTokenizer", self._files, padding_side="right")
        if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:  # Without its files, it is built empty.
            raise InputError(f"--embed {self.model} has no tokenizer. Check the network, or save one beside the model.")
        if tokenizer.pad_token is None:
            tokenizer.pad_token = tokenizer.eos_token
        return tokenizer

    @cached_property
    def _most_tokens(self) -> int:
        positions = getattr(self._module.config.get_text_config(), "max_position_embeddings", None)
        limits = (self._recipe.most_tokens or self._tokenizer.model_max_length, positions)
        return min((int(limit) for limit in limits if limit and 0 < limit < _UNSTATED), default=_USUAL_LIMIT)

    @cached_property
    def _layers(self) -> list[Callable[[torch.Tensor], torch.Tensor]]:
        return [
            _dense(layer, self._files) if layer.kind == "Dense" else torch.nn.functional.normalize
            for layer in self._recipe.layers
        ]

    def _pooled(self, tokens: Mapping[str, torch.Tensor]) -> torch.Tensor:
        if hasattr(self._module, "get_text_features"):
            return projected(self._module.get_text_features(**tokens))
        states = self._module(**tokens).last_hidden_state
        mask = tokens["attention_mask"].clone()
        if self._recipe.prompt and not self._recipe.pools_prompt:
            ids = self._tokenizer(self._recipe.prompt)["input_ids"]
            mask[:, : len(ids) - (ids[-1] in self._tokenizer.all_special_ids)] = 0
        return torch.cat([pool(how, states, mask) for how in self._recipe.poolings], dim=1)


def pool(how: str, states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """(texts, tokens, features) to (texts, features), over the tokens in the mask."""
    places = torch.arange(1, mask.shape[1] + 1, device=mask.device)
    if how == "cls":
        return states[:, 0]
    if how == "lasttoken":
        return states[torch.arange(len(states)), (mask * places).argmax(dim=1)]
    if how == "max":
        return states.masked_fill(mask[..., None] == 0, -torch.inf).amax(dim=1)
    weights = (mask * places if how == "weightedmean" else mask)[..., None].to(states.dtype)
    total = weights.sum(dim=1).clamp(min=1)
    return (states * weights).sum(dim=1) / (total.sqrt() if how == "mean_sqrt_len_tokens" else total)


def _dense(layer: Layer, files: ModelFiles) -> Callable[[torch.Tensor], torch.Tensor]:
    settings = files.settings(f"{layer.folder}/config.json", needed=True)
    activation = getattr(torch.nn, settings.get("activation_function", "Tanh").rpartition(".")[2])()
    if path := files.find(f"{layer.folder}/model.safetensors"):
        weights = import_extra("safetensors.torch", "embed", "--embed").load_file(path)
    elif path := files.find(f"{layer.folder}/pytorch_model.bin"):
        weights = torch.load(path, map_location="cpu", weights_only=True)
    else:
        raise InputError(f"--embed {files.name}: the weights in {layer.folder} are missing. Check the network.")
    linear = torch.nn.Linear(settings["in_features"], settings["out_features"], "linear.bias" in weights)
    linear.load_state_dict({name.removeprefix("linear."): values for name, values in weights.items()})
    return torch.nn.Sequential(linear, activation)
