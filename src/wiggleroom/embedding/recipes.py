"""How a model of text makes one vector of its tokens, as the files of sentence-transformers state it."""

from __future__ import annotations

from dataclasses import dataclass

from wiggleroom._core.errors import InputError
from wiggleroom.embedding.model_files import ModelFiles

# Each way of pooling with its switch in older files, in the order in which their results are joined.
_POOLINGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}


@dataclass(frozen=True)
class Layer:
    kind: str  # Dense or Normalize
    folder: str


@dataclass(frozen=True)
class Recipe:
    """The defaults are for a model that states nothing."""

    poolings: tuple[str, ...] = ("mean",)
    layers: tuple[Layer, ...] = ()
    most_tokens: int | None = None
    lower_case: bool = False
    prompt: str = ""
    pools_prompt: bool = True

    def in_words(self) -> str:
        steps = [
            "lower case" if self.lower_case else "",
            f"the prompt {self.prompt!r}" if self.prompt else "",
            f"at most {self.most_tokens} tokens" if self.most_tokens else "",
            f"{' and '.join(self.poolings)} pooling",
            *("a dense layer" for layer in self.layers if layer.kind == "Dense"),
        ]
        return ", ".join(filter(None, steps))


def recipe_of(files: ModelFiles) -> Recipe:
    modules = [Layer(module["type"].rpartition(".")[2], module["path"]) for module in files.settings("modules.json")]
    if not modules:
        if files.hub_revision is None and (
            files.find("sentence_bert_config.json") or files.find("1_Pooling/config.json")
        ):
            raise InputError(f"--embed {files.name}: modules.json, which says how it pools, is missing. Copy it again.")
        return Recipe()
    kinds = [module.kind for module in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or not set(kinds[2:]) <= {"Dense", "Normalize"}:
        raise InputError(
            f"--embed {files.name} is made of {', '.join(kinds)}, and only Transformer, Pooling, Dense and Normalize "
            "are known. Load it yourself, and give file.py:function."
        )
    pooling = files.settings(f"{modules[1].folder}/config.json", needed=True)
    stated = pooling.get("pooling_mode") or [name for name, switch in _POOLINGS.items() if pooling.get(switch)]
    poolings = (stated,) if isinstance(stated, str) else tuple(stated)
    if not poolings or not set(poolings) <= set(_POOLINGS):
        raise InputError(f"--embed {files.name} pools in an unknown way. Load it yourself, and give file.py:function.")
    limits = files.settings("sentence_bert_config.json")
    prompts = files.settings("config_sentence_transformers.json")
    return Recipe(
        poolings=poolings,
        layers=tuple(modules[2:]),
        most_tokens=limits.get("max_seq_length"),
        lower_case=bool(limits.get("do_lower_case")),
        prompt=(prompts.get("prompts") or {}).get(prompts.get("default_prompt_name")) or "",
        pools_prompt=pooling.get("include_prompt", True),
    )
